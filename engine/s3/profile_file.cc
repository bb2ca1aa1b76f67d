#include "engine/s3/profile_file.h"

#include <fcntl.h>
#include <ini.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <string_view>
#include <system_error>

#include "engine/s3/text.h"
#include "io/support/descriptor.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

constexpr std::size_t kMaxProfileFileBytes = 16 << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::unexpected<Error> unreadable(const std::string& path, int error_number) {
  auto error = failure(
      error_number == EACCES ? ErrorCode::kPermissionDenied : ErrorCode::kInvalidArgument,
      "cannot read the AWS profiles in " + path + ": " +
          std::generic_category().message(error_number) + "; check the path, its owner and mode");
  error.error().system_error = error_number;
  return error;
}

Result<std::string> text_of_file(const std::string& path) {
  // Like the AWS CLI, this passes over a home directory that is another user's.
  if (::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_EACCESS) != 0) return std::string();
  const io::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return unreadable(path, errno);
  std::string text;
  std::array<char, 4096> piece{};
  while (text.size() <= kMaxProfileFileBytes) {
    const ssize_t read_bytes = ::read(file.number(), piece.data(), piece.size());
    if (read_bytes == 0) return text;
    if (read_bytes < 0 && errno != EINTR) return unreadable(path, errno);
    if (read_bytes > 0) text.append(piece.data(), static_cast<std::size_t>(read_bytes));
  }
  return unreadable(path, EFBIG);
}

std::string section_name(std::string_view header) {
  std::string name;
  for (const char one : trimmed(header.substr(1, header.find(']') - 1))) {
    const bool is_blank = one == ' ' || one == '\t';
    if (one == '"' || one == '\'' || (is_blank && name.ends_with(' '))) continue;
    name += is_blank ? ' ' : one;
  }
  return name;
}

std::string_view without_comment(std::string_view value) {
  for (const std::string_view start : {" #", "\t#", " ;", "\t;"}) {
    value = value.substr(0, value.find(start));
  }
  return trimmed(value);
}

// inih cuts lines at 200 bytes and headers at 50, and its limits belong to the whole process. So it
// is given the start of each line to judge, and headers and values come from the whole line.
class ProfileParser {
 public:
  explicit ProfileParser(std::string_view text) : rest_(text) {}

  // Returns the number of the first bad line, or 0.
  int parse() {
    return ini_parse_stream(
        [](char* into, int size_bytes, void* self) {
          return static_cast<ProfileParser*>(self)->give_line(into, size_bytes);
        },
        this,
        [](void* self, const char*, const char* name, const char*) {
          static_cast<ProfileParser*>(self)->take_setting(name);
          return 1;
        },
        this);
  }

  ProfileFile take_file() { return std::move(file_); }

 private:
  bool is_nested() const { return parent_indent_ && indent_ > *parent_indent_; }

  char* give_line(char* into, int size_bytes) {
    if (rest_.empty()) return nullptr;
    const std::string_view whole = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(whole.size() + 1, rest_.size()));
    indent_ = whole.find_first_not_of(" \t");
    line_ = trimmed(whole);
    if (line_.starts_with('[')) {
      section_ = &file_[section_name(line_)];
      parent_indent_.reset();
    } else if (is_nested() && !line_.contains('=')) {
      line_ = {};  // The rest of a long value, which no setting that is used here has.
    }
    into[line_.copy(into, static_cast<std::size_t>(size_bytes) - 3)] = '\0';
    return into;
  }

  void take_setting(const char* given_name) {
    std::string name = lower_cased(given_name);
    if (is_nested()) {
      name = parent_ + '.' + name;
    } else {
      parent_ = name;
      parent_indent_ = indent_;
    }
    if (section_) (*section_)[name] = without_comment(line_.substr(line_.find_first_of("=:") + 1));
  }

  std::string_view rest_;
  std::string_view line_;
  std::size_t indent_ = 0;
  std::string parent_;  // The last setting of this section that was not nested.
  std::optional<std::size_t> parent_indent_;
  ProfileFile file_;
  Section* section_ = nullptr;
};

}  // namespace

Result<ProfileFile> read_profile_file(const std::string& path) {
  std::string text = SLUICE_TRY(text_of_file(path));
  if (text.contains('\0')) {
    return invalid("the AWS profiles in " + path + " are not UTF-8 text; save them as that");
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  ProfileParser parser(text);
  if (const int line = parser.parse(); line != 0) {
    return invalid("line " + std::to_string(line) + " of " + path +
                   " is neither [PROFILE] nor NAME = VALUE; mend or remove it");
  }
  return parser.take_file();
}

}  // namespace sluice::s3
