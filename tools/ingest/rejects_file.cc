#include "ingest/rejects_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <vector>

#include "common/text.h"
#include "ingest/input/splitter.h"

namespace sluice::cli {
namespace {

// Past either, a record is added again.
constexpr std::size_t kMaxKnownEntries = 1'000'000;
constexpr std::size_t kMaxHeldBytes = std::size_t{4} << 20;

constexpr std::string_view kFingerprintMember = R"(,"fingerprint":")";
// In the note that follows an entry with no line end, which the note's own would otherwise hide.
constexpr std::string_view kAfterCutMember = R"(,"after_cut_entry":true)";

std::uint64_t hash_of(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

std::optional<std::uint64_t> fingerprint_in(std::string_view note) {
  const std::size_t at = note.find(kFingerprintMember);
  if (at == std::string_view::npos) return std::nullopt;
  std::uint64_t fingerprint = 0;
  std::from_chars(note.begin() + at + kFingerprintMember.size(), note.end(), fingerprint, 16);
  return fingerprint;
}

}  // namespace

Outcome<RejectsFile> RejectsFile::open(const std::string& path, std::span<const InputFile> inputs,
                                       const std::optional<std::string>& producer) {
  io::Descriptor descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  struct stat status = {};
  if (!descriptor.valid() || ::fstat(descriptor.number(), &status) != 0) {
    return fail("cannot open --rejects {}: {}; name a file that can be written", path,
                describe_errno(errno));
  }
  const auto is_same_file = [&](const InputFile& input) {
    return input.size_bytes && input.device == status.st_dev && input.inode == status.st_ino;
  };
  if (std::ranges::any_of(inputs, is_same_file)) {
    return wrong_call("--rejects {} is also an input; name another file", path);
  }
  RejectsFile file(std::move(descriptor), path, producer);
  if (S_ISREG(status.st_mode)) file.look_at_contents(static_cast<std::size_t>(status.st_size));
  return file;
}

RejectsFile::RejectsFile(io::Descriptor descriptor, const std::string& path,
                         std::optional<std::string> producer)
    : descriptor_(std::move(descriptor)),
      path_(path),
      output_(descriptor_.number(), path),
      producer_(std::move(producer)) {}

// A file that cannot be read counts as empty.
void RejectsFile::look_at_contents(std::size_t size_bytes) {
  const io::Descriptor readable(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  void* const mapped = ::mmap(nullptr, size_bytes, PROT_READ, MAP_PRIVATE, readable.number(), 0);
  if (mapped == MAP_FAILED) return;
  const std::string boundary = '\n' + std::string(kRejectionNotePrefix);
  const auto note_of = [](std::string_view entry) { return entry.substr(0, entry.find('\n')); };
  std::string_view rest(static_cast<const char*>(mapped), size_bytes);
  last_entry_is_cut_ = within_line_ = !rest.ends_with('\n');  // As a kill leaves it.
  while (producer_ && !rest.empty() && known_.size() < kMaxKnownEntries) {
    const std::string_view entry =
        rest.substr(0, std::min(rest.find(boundary), rest.size() - 1) + 1);
    rest.remove_prefix(entry.size());
    const std::string_view note = note_of(entry);
    const bool whole = entry.ends_with('\n') && entry.size() > note.size() + 1 &&
                       !note_of(rest).contains(kAfterCutMember);
    if (const auto fingerprint = fingerprint_in(note); fingerprint && whole)
      known_.push_back(*fingerprint);
  }
  ::munmap(mapped, size_bytes);
  std::ranges::sort(known_);
  met_.resize(known_.size());
}

// Two inputs may have the same text on the same line, so each entry speaks for one record.
bool RejectsFile::take_known(std::uint64_t fingerprint) {
  for (std::size_t at = std::ranges::lower_bound(known_, fingerprint) - known_.begin();
       at < known_.size() && known_[at] == fingerprint; ++at) {
    if (met_[at]) continue;
    met_[at] = true;
    return true;
  }
  return false;
}

void RejectsFile::begin_record(std::string_view input_name, std::uint64_t line,
                               std::span<const std::string> reasons) {
  end_record();
  std::vector<std::string> quoted;
  for (const std::string& reason : reasons) quoted.push_back(json_string(reason));
  line_ = line;
  note_members_ = fmt::format(R"("file":{},"line":{},"reasons":[{}])", json_string(input_name),
                              line, join(quoted, ","));
  if (producer_) {
    note_members_ += R"(,"producer":)" + json_string(*producer_);
    state_ = State::kHolding;
  } else {
    write_held(std::nullopt);
  }
}

Outcome<> RejectsFile::add_text(std::string_view text) {
  if (state_ == State::kWriting) {
    write(text);
  } else if (!text.empty()) {
    state_ = State::kHolding;
    held_ += text;
    if (held_.size() > kMaxHeldBytes) write_held(std::nullopt);
  }
  return output_.flush_if_full();
}

void RejectsFile::end_record() {
  if (state_ == State::kHolding) {
    if (!held_.ends_with('\n')) held_ += '\n';
    const std::uint64_t fingerprint = hash_of(held_, hash_of(*producer_, line_));
    if (take_known(fingerprint)) {
      held_.clear();
      state_ = State::kLeftOut;
    } else {
      write_held(fingerprint);
    }
  }
  if (within_line_ && !last_entry_is_cut_) write("\n");
}

void RejectsFile::write_held(std::optional<std::uint64_t> fingerprint) {
  if (within_line_) write("\n");
  write(
      fmt::format("{}{{{}{}{}}}\n", kRejectionNotePrefix, note_members_,
                  fingerprint ? fmt::format(R"({}{:016x}")", kFingerprintMember, *fingerprint) : "",
                  std::exchange(last_entry_is_cut_, false) ? kAfterCutMember : ""));
  write(std::exchange(held_, {}));
  state_ = State::kWriting;
}

void RejectsFile::write(std::string_view text) {
  if (text.empty()) return;
  output_.buffer() += text;
  within_line_ = !text.ends_with('\n');
}

Outcome<> RejectsFile::sync() {
  SLUICE_TRY(output_.flush());
  return output_.sync();
}

}  // namespace sluice::cli
