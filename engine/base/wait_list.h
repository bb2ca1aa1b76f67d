#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "io/mailbox.h"
#include "io/runtime.h"

namespace sluice::engine {

// Wake-ups that a worker can deliver without a lock. Each is delivered once, perhaps for no reason:
// a waiter adds itself, then checks its condition, then sleeps.
class WaitList {
 public:
  void add(io::Task wake) { waiters_.push(std::move(wake)); }

  void wake_all() {
    waiters_.drain([](io::Task wake) { wake(); });
  }

  // Sleeps until `done` returns true, or false if the deadline comes first.
  template <typename Done>
  bool wait_until(io::Runtime& runtime, io::Deadline deadline, Done done) {
    while (!done()) {
      auto woken = std::make_shared<io::Latch>();
      add([woken] { woken->open(); });
      if (done()) break;
      if (!runtime.wait(*woken, deadline)) return false;
    }
    return true;
  }

  // A waiter cannot be taken out. So once many have left, all are woken, and those that are still
  // there add themselves again.
  void note_one_left() {
    if (++left_ % kMaxLeftBehind == 0) wake_all();
  }

 private:
  static constexpr unsigned kMaxLeftBehind = 256;
  io::Mailbox<io::Task> waiters_;
  std::atomic<unsigned> left_ = 0;
};

}  // namespace sluice::engine
