#include "ingest/rejects_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "common/text.h"
#include "ingest/input/splitter.h"

namespace sluice::cli {
namespace {

// Past either, a record is added again.
constexpr std::size_t kMaxKnownEntries = 1'000'000;
constexpr std::size_t kMaxHeldBytes = std::size_t{4} << 20;

std::uint64_t hash_of(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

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
  RejectsFile file(std::move(descriptor), path);
  if (producer) file.producer_member_ = fmt::format(R"(,"producer":{})", json_string(*producer));
  if (S_ISREG(status.st_mode)) file.look_at_contents(static_cast<std::size_t>(status.st_size));
  return file;
}

// A file that cannot be read counts as empty.
void RejectsFile::look_at_contents(std::size_t size_bytes) {
  const io::Descriptor readable(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  void* const mapped = ::mmap(nullptr, size_bytes, PROT_READ, MAP_PRIVATE, readable.number(), 0);
  if (mapped == MAP_FAILED) return;
  const std::string boundary = '\n' + std::string(kRejectionNotePrefix);
  const std::string note_end = producer_member_ + "}\n";
  std::string_view rest(static_cast<const char*>(mapped), size_bytes);
  within_line_ = !rest.ends_with('\n');  // As a kill leaves it.
  while (!producer_member_.empty() && !rest.empty() && known_.size() < 2 * kMaxKnownEntries) {
    const std::string_view entry =
        rest.substr(0, std::min(rest.find(boundary), rest.size() - 1) + 1);
    rest.remove_prefix(entry.size());
    const std::string_view note = entry.substr(0, entry.find('\n') + 1);
    if (note.ends_with(note_end)) known_.insert(known_.end(), {hash_of(note), hash_of(entry)});
  }
  ::munmap(mapped, size_bytes);
  std::ranges::sort(known_);
}

bool RejectsFile::knows(std::string_view note_or_entry) const {
  return std::ranges::binary_search(known_, hash_of(note_or_entry));
}

RejectsFile::RejectsFile(io::Descriptor descriptor, const std::string& path)
    : descriptor_(std::move(descriptor)), path_(path), output_(descriptor_.number(), path) {}

void RejectsFile::begin_record(std::string_view input_name, std::uint64_t line,
                               std::span<const std::string> reasons) {
  end_record();
  std::vector<std::string> quoted;
  for (const std::string& reason : reasons) quoted.push_back(json_string(reason));
  const std::string note = fmt::format(R"({}{{"file":{},"line":{},"reasons":[{}]{}}})"
                                       "\n",
                                       kRejectionNotePrefix, json_string(input_name), line,
                                       join(quoted, ","), producer_member_);
  (knows(note) ? held_ : output_.buffer()) += note;
}

Outcome<> RejectsFile::add_text(std::string_view text) {
  if (!text.empty()) within_line_ = !text.ends_with('\n');
  destination() += text;
  if (held_.size() > kMaxHeldBytes) output_.buffer() += std::exchange(held_, {});
  return output_.flush_if_full();
}

void RejectsFile::end_record() {
  end_line();
  if (!knows(held_)) output_.buffer() += held_;
  held_.clear();
}

Outcome<> RejectsFile::flush() { return output_.flush(); }

Outcome<> RejectsFile::finish() {
  end_record();
  SLUICE_TRY(flush());
  // EINVAL: a pipe or a terminal, which has nothing to sync.
  if (::fdatasync(descriptor_.number()) != 0 && errno != EINVAL) {
    return fail("cannot write to {}: {}; make room there, or write somewhere else", path_,
                describe_errno(errno));
  }
  return {};
}

void RejectsFile::end_line() {
  if (std::exchange(within_line_, false)) destination() += '\n';
}

}  // namespace sluice::cli
