#include "ingest/input/file_source.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/stop.h"

namespace sluice::cli {
namespace {

// A fast writer refills a pipe within this time, so only a longer silence counts as a pause.
constexpr int kLingerMs = 3;
// An input that is slow but never silent is treated as pausing this often.
constexpr std::chrono::milliseconds kTrickleInterval{100};
constexpr int kPipeBytes = 1 << 20;
constexpr const char* kStoppedBeforeEnd = "stopped by a signal before its end";

class FilePreview final : public ByteSource {
 public:
  FilePreview(int descriptor, off_t position) : descriptor_(descriptor), position_(position) {}

  Outcome<std::size_t> read(std::span<char> into) override {
    while (!stop_requested()) {
      const ssize_t size = ::pread(descriptor_, into.data(), into.size(), position_);
      if (size >= 0) {
        position_ += size;
        return size;
      }
      if (errno != EINTR) return fail("cannot be read: {}", describe_errno(errno));
    }
    return stopped(kStoppedBeforeEnd);
  }

 private:
  int descriptor_;
  off_t position_;
};

}  // namespace

std::unique_ptr<ByteSource> preview_file(int descriptor, std::uint64_t position) {
  return std::make_unique<FilePreview>(descriptor, static_cast<off_t>(position));
}

Outcome<InputFile> InputFile::inspect(const std::string& path) {
  const bool standard = path == "-";
  InputFile file{.path = path, .name = standard ? "standard input" : path};
  struct stat status = {};
  const bool readable =
      standard ? ::fstat(STDIN_FILENO, &status) == 0
               : ::stat(path.c_str(), &status) == 0 && ::access(path.c_str(), R_OK) == 0;
  if (!readable) {
    return fail("cannot read {}: {}; check the path and its permissions", file.name,
                describe_errno(errno));
  }
  if (S_ISDIR(status.st_mode)) {
    return fail("{} is a directory; name the stream first, and then the files to append",
                file.name);
  }
  if (S_ISREG(status.st_mode)) file.size_bytes = status.st_size;
  file.device = status.st_dev;
  file.inode = status.st_ino;
  return file;
}

Outcome<std::unique_ptr<InputSource>> FileSource::open(const std::string& path,
                                                       PauseHandler on_pause) {
  // O_NONBLOCK: a named pipe is waited for in poll, where a stop can be noticed.
  io::Descriptor descriptor(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                        : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!descriptor.valid() || ::fstat(descriptor.number(), &status) != 0) {
    return fail("cannot be opened: {}", describe_errno(errno));
  }
  // Both are hints: a refusal costs only speed.
  if (S_ISFIFO(status.st_mode)) ::fcntl(descriptor.number(), F_SETPIPE_SZ, kPipeBytes);
  if (S_ISREG(status.st_mode)) ::posix_fadvise(descriptor.number(), 0, 0, POSIX_FADV_SEQUENTIAL);
  return std::make_unique<FileSource>(std::move(descriptor), S_ISREG(status.st_mode),
                                      std::move(on_pause));
}

FileSource::FileSource(io::Descriptor descriptor, bool regular, PauseHandler on_pause)
    : descriptor_(std::move(descriptor)), regular_(regular), on_pause_(std::move(on_pause)) {}

Outcome<std::size_t> FileSource::read(std::span<char> into) {
  while (error_number_ == 0) {
    if (!regular_) SLUICE_TRY(wait_for_input(-1));
    const std::size_t wanted_bytes = SLUICE_TRY(bytes_allowed(into.size()));
    const ssize_t size = ::read(descriptor_.number(), into.data(), wanted_bytes);
    if (size >= 0) {
      bytes_read_ += size;
      return size;
    }
    if (errno != EINTR && errno != EAGAIN) error_number_ = errno;
  }
  return fail("cannot be read: {}", describe_errno(error_number_));
}

std::unique_ptr<ByteSource> FileSource::preview() const {
  if (!regular_) return nullptr;
  return preview_file(descriptor_.number(), ::lseek(descriptor_.number(), 0, SEEK_CUR));
}

Outcome<bool> FileSource::is_quiet_until(Deadline deadline) {
  if (regular_) return false;
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  const bool has_input = SLUICE_TRY(wait_for_input(std::max(0, static_cast<int>(left.count()))));
  return !has_input;
}

Outcome<bool> FileSource::wait_for_input(int timeout_ms) {
  if (poll_input(0)) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_pause_ < kTrickleInterval && poll_input(kLingerMs)) return true;
  SLUICE_TRY(on_pause_());
  last_pause_ = now;
  return poll_input(timeout_ms);
}

// Whether there is input, its end, or a request to stop.
bool FileSource::poll_input(int timeout_ms) const {
  std::array<pollfd, 2> watched{{{.fd = descriptor_.number(), .events = POLLIN},
                                 {.fd = stop_descriptor(), .events = POLLIN}}};
  int ready = 0;
  do {
    ready = ::poll(watched.data(), watched.size(), timeout_ms);
  } while (ready < 0 && errno == EINTR);
  return ready != 0;
}

// What waits in a pipe cannot be read again by a later run, so a stop takes that much first.
Outcome<std::size_t> FileSource::bytes_allowed(std::size_t wanted_bytes) {
  if (!stop_requested()) return wanted_bytes;
  if (!stop_at_byte_) {
    int waiting_bytes = 0;
    if (!regular_) ::ioctl(descriptor_.number(), FIONREAD, &waiting_bytes);
    stop_at_byte_ = bytes_read_ + waiting_bytes;
  }
  if (bytes_read_ == *stop_at_byte_) return stopped(kStoppedBeforeEnd);
  return std::min<std::size_t>(wanted_bytes, *stop_at_byte_ - bytes_read_);
}

}  // namespace sluice::cli
