#include "io/event.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace sluice::io {

Deadline deadline_after(Duration duration) {
  const Deadline now = std::chrono::steady_clock::now();
  return duration >= kNever - now ? kNever : now + std::max(duration, Duration::zero());
}

timespec time_until(Deadline deadline) {
  const Duration left = std::max(deadline - std::chrono::steady_clock::now(), Duration::zero());
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(left);
  return {.tv_sec = seconds.count(), .tv_nsec = (left - seconds).count()};
}

Result<Event> Event::make() {
  Descriptor descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!descriptor.valid()) return fail(errno, "make an eventfd");
  return Event(std::move(descriptor));
}

// Each of these fails only when the flag is already as wanted.
void Event::set() const { ::eventfd_write(descriptor(), 1); }

void Event::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(descriptor(), &count);
}

void Event::wait(Deadline deadline) const {
  pollfd wanted{.fd = descriptor(), .events = POLLIN};
  const timespec left = time_until(deadline);
  ::ppoll(&wanted, 1, deadline == kNever ? nullptr : &left, nullptr);
}

void Latch::open() {
  // The wake-up uses only the address, so it is harmless if the latch is gone by then.
  void* const address = &state_;
  if (state_.exchange(kOpen, std::memory_order_release) == kAwaited) {
    ::syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

bool Latch::wait(Deadline deadline) {
  std::uint32_t expected = kClosed;
  state_.compare_exchange_strong(expected, kAwaited, std::memory_order_acquire);
  while (!is_open()) {
    const timespec left = time_until(deadline);
    if (left.tv_sec == 0 && left.tv_nsec == 0) return false;
    ::syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited,
              deadline == kNever ? nullptr : &left);
  }
  return true;
}

}  // namespace sluice::io
