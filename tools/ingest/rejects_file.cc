#include "ingest/rejects_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "common/text.h"
#include "input/splitter.h"

namespace sluice::cli {

Outcome<RejectsFile> RejectsFile::open(const std::string& path, std::span<const InputFile> inputs) {
  Descriptor descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  struct stat status = {};
  if (!descriptor || ::fstat(descriptor.get(), &status) != 0) {
    return fail("cannot open --rejects {}: {}; name a file that can be written", path,
                describe_errno(errno));
  }
  const auto is_same_file = [&](const InputFile& input) {
    return input.size_bytes && input.device == status.st_dev && input.inode == status.st_ino;
  };
  if (std::ranges::any_of(inputs, is_same_file)) {
    return wrong_call("--rejects {} is also an input; name another file", path);
  }
  return RejectsFile(std::move(descriptor), path);
}

RejectsFile::RejectsFile(Descriptor descriptor, const std::string& path)
    : descriptor_(std::move(descriptor)), path_(path), output_(descriptor_.get(), path) {}

void RejectsFile::begin_record(std::string_view input_name, std::uint64_t line,
                               std::span<const std::string> reasons) {
  end_line();
  std::vector<std::string> quoted;
  for (const std::string& reason : reasons) quoted.push_back(json_string(reason));
  output_.buffer() +=
      fmt::format(R"({}{{"file":{},"line":{},"reasons":[{}]}})"
                  "\n",
                  kRejectionNotePrefix, json_string(input_name), line, join(quoted, ","));
}

Outcome<> RejectsFile::add_text(std::string_view text) {
  if (!text.empty()) within_line_ = !text.ends_with('\n');
  output_.buffer() += text;
  return output_.flush_if_full();
}

Outcome<> RejectsFile::flush() { return output_.flush(); }

Outcome<> RejectsFile::finish() {
  end_line();
  CLI_TRY(flush());
  // EINVAL: a pipe or a terminal, which has nothing to sync.
  if (::fdatasync(descriptor_.get()) != 0 && errno != EINVAL) {
    return fail("cannot write to {}: {}; make room there, or write somewhere else", path_,
                describe_errno(errno));
  }
  return {};
}

void RejectsFile::end_line() {
  if (std::exchange(within_line_, false)) output_.buffer() += '\n';
}

}  // namespace sluice::cli
