#include "ingest/follow/tail_source.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "common/stop.h"

namespace sluice::cli {
namespace {

constexpr std::size_t kComparedBytes = 1024;
constexpr std::string_view kStartOfAHole("\0\0\0\0", 4);

}  // namespace

void ReadMark::advance(std::string_view bytes) {
  position_ += bytes.size();
  last_bytes_ += bytes.substr(bytes.size() - std::min(bytes.size(), kComparedBytes));
  last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), kComparedBytes));
}

bool ReadMark::holds_in(int descriptor) const {
  std::array<char, kComparedBytes> now{};
  const ssize_t size = ::pread(descriptor, now.data(), last_bytes_.size(),
                               static_cast<off_t>(position_ - last_bytes_.size()));
  // A failure is for the next read to report.
  return size < 0 || std::string_view(now.data(), size) == last_bytes_;
}

TailSource::TailSource(int descriptor, ReadMark& mark, const Turn& turn, std::function<void()> wait,
                       PauseHandler on_pause)
    : descriptor_(descriptor),
      mark_(mark),
      turn_(turn),
      wait_(std::move(wait)),
      on_pause_(std::move(on_pause)) {
  mark_ = {};
}

bool TailSource::would_wait() const {
  return turn_.at_end == Turn::AtEnd::kWait && mark_.position() >= turn_.size_bytes;
}

Outcome<std::size_t> TailSource::read(std::span<char> into) {
  while (turn_.at_end != Turn::AtEnd::kAbandon && !stop_requested()) {
    const std::uint64_t left_bytes =
        turn_.size_bytes - std::min(turn_.size_bytes, mark_.position());
    const ssize_t size = ::pread(descriptor_, into.data(), std::min(into.size(), left_bytes),
                                 static_cast<off_t>(mark_.position()));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return fail("cannot be read: {}", describe_errno(errno));
    // After the read, or its bytes could be from the middle of what was written since.
    if (!mark_.holds_in(descriptor_)) return stopped("it was truncated while it was read");
    if (size == 0 && turn_.at_end == Turn::AtEnd::kEnd) return 0;
    if (size == 0) {
      SLUICE_TRY(on_pause_());
      wait_();
      continue;
    }
    std::string_view bytes(into.data(), size);
    // A writer that does not append goes on at its old position after a truncation.
    is_in_first_hole_ |= mark_.position() == 0 && bytes.starts_with(kStartOfAHole);
    mark_.advance(bytes);
    if (!is_in_first_hole_) return bytes.size();
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
    is_in_first_hole_ = bytes.empty();
    std::memmove(into.data(), bytes.data(), bytes.size());
    if (!bytes.empty()) return bytes.size();
  }
  return stopped("stopped by a signal before its end");
}

Outcome<bool> TailSource::is_quiet_until(Deadline deadline) {
  while (would_wait() && !stop_requested() && mark_.holds_in(descriptor_)) {
    if (turn_.is_quiet || std::chrono::steady_clock::now() >= deadline) return true;
    SLUICE_TRY(on_pause_());
    wait_();
  }
  return false;
}

}  // namespace sluice::cli
