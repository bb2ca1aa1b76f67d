#include "ingest/spool.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace sluice::cli {
namespace {

struct EntryHeader {
  std::uint64_t publishing_id;
  std::uint64_t token;
  std::uint64_t body_bytes;
  std::uint64_t head_bytes;  // kNoHead if there is none.
  std::uint64_t lines_after_head;
};

constexpr std::uint64_t kNoHead = ~std::uint64_t{0};

std::unexpected<Failure> spool_failure(int error_number) {
  return fail(
      "cannot hold records back in a temporary file: {}; set TMPDIR to a directory with room",
      describe_errno(error_number));
}

}  // namespace

Outcome<> Spool::create() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "sluice-XXXXXX";
  if (error) return spool_failure(error.value());
  const int descriptor = ::mkstemp(path.data());
  if (descriptor < 0) return spool_failure(errno);
  ::unlink(path.c_str());
  file_.reset(::fdopen(descriptor, "w+"));
  if (file_) return {};
  ::close(descriptor);
  return spool_failure(ENOMEM);
}

Outcome<> Spool::push(const Entry& entry) {
  if (!file_) SLUICE_TRY(create());
  const std::string_view head = entry.head.value_or("");
  const EntryHeader header{entry.publishing_id, entry.token, entry.body.size(),
                           entry.head ? head.size() : kNoHead, entry.lines_after_head};
  if (std::fwrite(&header, sizeof header, 1, file_.get()) != 1 ||
      std::fwrite(entry.body.data(), 1, entry.body.size(), file_.get()) != entry.body.size() ||
      std::fwrite(head.data(), 1, head.size(), file_.get()) != head.size()) {
    return spool_failure(errno);
  }
  ++entries_;
  return {};
}

Outcome<> Spool::drain(const std::function<Outcome<>(const Entry&)>& visit) {
  if (!file_) return {};
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0) return spool_failure(errno);
  std::string text;
  for (; entries_ > 0; --entries_) {
    EntryHeader header{};
    if (std::fread(&header, sizeof header, 1, file_.get()) != 1) return spool_failure(EIO);
    const bool has_head = header.head_bytes != kNoHead;
    text.resize(header.body_bytes + (has_head ? header.head_bytes : 0));
    if (std::fread(text.data(), 1, text.size(), file_.get()) != text.size()) {
      return spool_failure(EIO);
    }
    Entry entry{header.publishing_id, header.token, {text.data(), header.body_bytes}};
    entry.lines_after_head = header.lines_after_head;
    if (has_head) entry.head = std::string_view(text).substr(header.body_bytes);
    SLUICE_TRY(visit(entry));
  }
  file_.reset();
  return {};
}

}  // namespace sluice::cli
