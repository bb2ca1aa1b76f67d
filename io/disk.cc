#include "io/disk.h"

#include <sys/resource.h>

#include <cerrno>

#include "io/support/bytes.h"

namespace sluice::io {
namespace {

constexpr int kMaxRetries = 100;

thread_local std::uint64_t thread_bytes_read = 0;

bool worth_retrying(int error_number, Transfer::Direction direction) {
  if (error_number == EINTR || error_number == EAGAIN) return true;
  // A queued read fails like this when the host's thread that began it has exited.
  return direction == Transfer::Direction::kRead &&
         (error_number == ECANCELED || error_number == EFAULT);
}

}  // namespace

bool Transfer::advance(std::int64_t result) {
  if (result < 0) {
    const int number = static_cast<int>(-result);
    if (worth_retrying(number, direction_) && ++retries_ <= kMaxRetries) return true;
    error_number_ = number;
    return false;
  }
  const auto moved_bytes = static_cast<std::size_t>(result);
  const std::size_t aligned_bytes = align_down(moved_bytes, alignment_bytes_);
  const bool end_of_file =
      direction_ == Direction::kRead && (moved_bytes == 0 || aligned_bytes != moved_bytes);
  if (end_of_file || done_bytes_ + moved_bytes == size_bytes_) {
    done_bytes_ += moved_bytes;
    return false;
  }
  // Direct I/O can only go on from an aligned position, so a partial block is written again.
  done_bytes_ += aligned_bytes;
  if (aligned_bytes > 0 || ++retries_ <= kMaxRetries) return true;
  rlimit file_size{};
  ::getrlimit(RLIMIT_FSIZE, &file_size);
  error_number_ = file_size.rlim_cur == RLIM_INFINITY ? ENOSPC : EFBIG;
  return false;
}

Result<std::size_t> Transfer::outcome(const File& file) const {
  if (error_number_ == 0) return done_bytes_;
  return fail(error_number_, direction_ == Direction::kRead ? "read" : "write", file.path());
}

Result<std::size_t> File::read(std::uint64_t position, std::span<char> into) {
  Result<std::size_t> size_bytes = read_all(position, into);
  thread_bytes_read += size_bytes.value_or(0);
  return size_bytes;
}

Result<std::size_t> File::read_all(std::uint64_t position, std::span<char> into) {
  Transfer transfer(Transfer::Direction::kRead, into.size(), alignment_bytes_);
  while (transfer.advance(
      read_some(position + transfer.done_bytes(), into.subspan(transfer.done_bytes())))) {
  }
  return transfer.outcome(*this);
}

Result<> Disk::sync_directory(const std::string& path) {
  return SLUICE_TRY(open(path, Access::kDirectory, Caching::kCached))->sync();
}

std::uint64_t bytes_read_by_this_thread() { return thread_bytes_read; }

Result<std::string> File::read_string(std::uint64_t position, std::size_t size_bytes) {
  std::string bytes(size_bytes, '\0');
  bytes.resize(SLUICE_TRY(read(position, bytes)));
  return bytes;
}

Result<> File::write(std::uint64_t position, std::string_view bytes) {
  Transfer transfer(Transfer::Direction::kWrite, bytes.size(), alignment_bytes_);
  while (transfer.advance(
      write_some(position + transfer.done_bytes(), bytes.substr(transfer.done_bytes())))) {
  }
  SLUICE_TRY(transfer.outcome(*this));
  return {};
}

}  // namespace sluice::io
