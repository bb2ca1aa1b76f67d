#include "common/output.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <optional>

#include "common/stop.h"

namespace sluice::cli {
namespace {

// How long a stalled reader may hold up a process that was asked to stop.
constexpr int kStopPatienceMs = 1000;

bool wait_for_room(int descriptor) {
  pollfd wanted{.fd = descriptor, .events = POLLOUT};
  return ::poll(&wanted, 1, kStopPatienceMs) > 0;
}

// The kernel announces room in a pipe, but not that it is empty, so the writer has to look.
constexpr auto kFirstLookDelay = std::chrono::microseconds(20);
constexpr auto kLongestLookDelay = std::chrono::microseconds(20'000);

// Waits up to `delay`, which is under a second, and returns the events that came unasked.
int wait_for_hangup(int descriptor, std::chrono::nanoseconds delay) {
  pollfd watched{.fd = descriptor};
  const timespec timeout{.tv_nsec = delay.count()};
  return ::ppoll(&watched, 1, &timeout, nullptr) > 0 ? watched.revents : 0;
}

// At least the bytes that were written and not taken. Empty if that cannot be told.
std::optional<std::uint64_t> untaken_bytes(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return std::nullopt;
  const bool is_socket = S_ISSOCK(status.st_mode);
  if (!is_socket && !S_ISFIFO(status.st_mode)) return 0;
  int bytes = 0;
  if (::ioctl(descriptor, is_socket ? SIOCOUTQ : FIONREAD, &bytes) != 0) return 0;
  // A pipe keeps what its reader left. A socket throws that away, and reports an error.
  if (is_socket && (wait_for_hangup(descriptor, {}) & POLLERR) != 0) return std::nullopt;
  return bytes;
}

}  // namespace

std::uint64_t Output::taken_bytes() {
  if (const auto untaken = untaken_bytes(descriptor_); untaken && *untaken <= written_bytes_) {
    taken_bytes_ = std::max(taken_bytes_, written_bytes_ - *untaken);
  }
  return taken_bytes_;
}

Outcome<> Output::wait_until_taken() {
  std::chrono::microseconds waited_since_stop{};
  bool reader_left = false;
  for (auto delay = kFirstLookDelay; taken_bytes() < written_bytes_;
       delay = std::min(delay + delay / 2, kLongestLookDelay)) {
    if (reader_left) return std::unexpected(Failure(Failure::Kind::kOutputClosed, {}));
    if (stop_requested()) waited_since_stop += delay;
    if (waited_since_stop > std::chrono::milliseconds(kStopPatienceMs)) {
      return stopped("stopped while nothing was reading " + name_);
    }
    reader_left = wait_for_hangup(descriptor_, delay) != 0;
  }
  return {};
}

Outcome<> Output::sync() {
  if (synced_bytes_ == written_bytes_) return {};
  if (::fdatasync(descriptor_) != 0 && errno != EINVAL) {
    return fail("cannot flush {} to its disk: {}; make room there, or write somewhere else", name_,
                describe_errno(errno));
  }
  synced_bytes_ = written_bytes_;
  return {};
}

Outcome<> Output::flush() { return write_buffer(false); }

Outcome<> Output::flush_in_small_writes() { return write_buffer(true); }

Outcome<> Output::write_buffer(bool small_writes) {
  std::string_view rest = buffer_;
  while (!rest.empty()) {
    std::size_t size = rest.size();
    if (const bool stopping = stop_requested(); stopping || small_writes) {
      const bool has_room = wait_for_room(descriptor_);
      if (!has_room && stopping) return stopped("stopped while nothing was reading " + name_);
      if (!has_room) continue;
      size = std::min<std::size_t>(size, PIPE_BUF);  // A pipe with room takes this much at once.
    }
    const ssize_t written = ::write(descriptor_, rest.data(), size);
    if (written >= 0) {
      rest.remove_prefix(written);
      written_bytes_ += written;
    } else if (errno == EAGAIN) {
      wait_for_room(descriptor_);
    } else if ((errno == EPIPE || errno == ECONNRESET) && descriptor_ == STDOUT_FILENO) {
      return std::unexpected(Failure(Failure::Kind::kOutputClosed, {}));
    } else if (errno != EINTR) {
      return fail("cannot write to {}: {}; make room there, or write somewhere else", name_,
                  describe_errno(errno));
    }
  }
  buffer_.clear();
  return {};
}

Outcome<> print(std::string text) {
  Output output;
  output.buffer() = std::move(text);
  return output.flush();
}

}  // namespace sluice::cli
