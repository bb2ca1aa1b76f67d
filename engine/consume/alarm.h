#pragma once

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "io/event.h"
#include "io/result.h"
#include "io/support/descriptor.h"

namespace sluice::engine {

// One descriptor that is readable when a deadline has come or another descriptor is readable.
class Alarm {
 public:
  // It starts readable.
  static io::Result<Alarm> make() {
    Alarm alarm;
    alarm.epoll_ = io::Descriptor(::epoll_create1(EPOLL_CLOEXEC));
    if (!alarm.epoll_.valid()) return io::fail(errno, "make an epoll descriptor");
    alarm.timer_ = io::Descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!alarm.timer_.valid()) return io::fail(errno, "make a timer");
    SLUICE_TRY(alarm.add(alarm.timer_.number()));
    alarm.ring_at({});
    return alarm;
  }

  int descriptor() const { return epoll_.number(); }

  // Replaces the last deadline, and silences it.
  void ring_at(io::Deadline deadline) const {
    itimerspec when{.it_value = io::time_until(deadline)};
    when.it_value.tv_nsec = std::max(when.it_value.tv_nsec, 1L);  // Zero would turn it off.
    ::timerfd_settime(timer_.number(), 0, &when, nullptr);
  }

  // Borrows `other` until unwatch().
  io::Result<> watch(int other) {
    if (other == watched_) return {};
    SLUICE_TRY(add(other));
    watched_ = other;
    return {};
  }

  void unwatch() {
    if (watched_ >= 0)
      ::epoll_ctl(descriptor(), EPOLL_CTL_DEL, std::exchange(watched_, -1), nullptr);
  }

 private:
  Alarm() = default;

  io::Result<> add(int other) const {
    epoll_event wanted{.events = EPOLLIN};
    if (::epoll_ctl(descriptor(), EPOLL_CTL_ADD, other, &wanted) == 0) return {};
    return io::fail(errno, "watch a descriptor");
  }

  io::Descriptor epoll_;
  io::Descriptor timer_;
  int watched_ = -1;
};

}  // namespace sluice::engine
