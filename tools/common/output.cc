#include "common/output.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "common/stop.h"

namespace sluice::cli {
namespace {

// How long a stalled reader may hold up a process that was asked to stop.
constexpr int kStopPatienceMs = 1000;

bool wait_for_room(int descriptor) {
  pollfd wanted{.fd = descriptor, .events = POLLOUT};
  return ::poll(&wanted, 1, kStopPatienceMs) > 0;
}

}  // namespace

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
    } else if (errno == EAGAIN) {
      wait_for_room(descriptor_);
    } else if (errno == EPIPE && descriptor_ == STDOUT_FILENO) {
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
