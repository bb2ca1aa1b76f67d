// Ways for one thread to wake another without taking a lock.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "io/result.h"
#include "io/support/descriptor.h"

namespace sluice::io {

using Duration = std::chrono::nanoseconds;
using Deadline = std::chrono::steady_clock::time_point;

inline constexpr Deadline kNever = Deadline::max();

// Saturates at kNever.
Deadline deadline_after(Duration duration);
// Zero once it has passed.
timespec time_until(Deadline deadline);

// A flag that poll and epoll can wait for.
class Event {
 public:
  static Result<Event> make();

  int descriptor() const { return descriptor_.number(); }
  void set() const;
  void clear() const;
  // Returns when the flag is set, the deadline has passed, or a signal was handled.
  void wait(Deadline deadline) const;

 private:
  explicit Event(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  Descriptor descriptor_;
};

// Opens once. Whoever sees it open may destroy it at once.
class Latch {
 public:
  void open();
  bool is_open() const { return state_.load(std::memory_order_acquire) == kOpen; }
  // False if the deadline came first.
  bool wait(Deadline deadline);

 private:
  static constexpr std::uint32_t kClosed = 0;
  static constexpr std::uint32_t kAwaited = 1;
  static constexpr std::uint32_t kOpen = 2;
  std::atomic<std::uint32_t> state_ = kClosed;
};

}  // namespace sluice::io
