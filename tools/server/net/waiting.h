// Waiting on the loop, for what has no event of its own.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "server/net/event_loop.h"

namespace sluice::server {

// It cannot be cancelled, and the loop does not end before it.
inline void run_later(EventLoop& loop, std::chrono::milliseconds delay, Task task) {
  const std::shared_ptr<Trigger> timer = loop.timer(delay);
  timer->arm([timer, task = std::move(task)]() mutable { task(); });
}

// A limited time in which to try something again, the more seldom the longer it has taken.
class Patience {
 public:
  explicit Patience(std::chrono::milliseconds limit) : limit_(limit) {}

  bool has_run_out() const { return Clock::now() >= start_ + limit_; }
  std::chrono::milliseconds pause() const {
    using std::chrono::milliseconds;
    const auto waited = std::chrono::duration_cast<milliseconds>(Clock::now() - start_);
    return std::clamp(waited / 4, milliseconds(1), milliseconds(100));
  }

 private:
  Clock::time_point start_ = Clock::now();
  std::chrono::milliseconds limit_;
};

// Calls `then` once `is_met`, or else when patience has run out. That may be within the call.
inline void wait_until(EventLoop& loop, Patience patience, std::function<bool()> is_met,
                       Task then) {
  if (is_met() || patience.has_run_out()) {
    then();
    return;
  }
  run_later(loop, patience.pause(),
            [&loop, patience, is_met = std::move(is_met), then = std::move(then)]() mutable {
              wait_until(loop, patience, std::move(is_met), std::move(then));
            });
}

}  // namespace sluice::server
