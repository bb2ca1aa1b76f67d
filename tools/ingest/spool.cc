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
};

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
  const EntryHeader header{entry.publishing_id, entry.token, entry.body.size()};
  if (std::fwrite(&header, sizeof header, 1, file_.get()) != 1 ||
      std::fwrite(entry.body.data(), 1, entry.body.size(), file_.get()) != entry.body.size()) {
    return spool_failure(errno);
  }
  ++entries_;
  return {};
}

Outcome<> Spool::drain(const std::function<Outcome<>(const Entry&)>& visit) {
  if (!file_) return {};
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0) return spool_failure(errno);
  std::string body;
  for (; entries_ > 0; --entries_) {
    EntryHeader header{};
    if (std::fread(&header, sizeof header, 1, file_.get()) != 1) return spool_failure(EIO);
    body.resize(header.body_bytes);
    if (std::fread(body.data(), 1, body.size(), file_.get()) != body.size()) {
      return spool_failure(EIO);
    }
    SLUICE_TRY(visit({header.publishing_id, header.token, body}));
  }
  file_.reset();
  return {};
}

}  // namespace sluice::cli
