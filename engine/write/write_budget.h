#pragma once

#include <atomic>
#include <cstddef>

#include "engine/base/wait_list.h"

namespace sluice::engine {

// Bounds the bytes that are accepted and not yet confirmed. A batch of any size gets in while some
// of the budget is left, so a large one is never starved, and the bound is passed by one at most.
// Threads: any.
class WriteBudget {
 public:
  explicit WriteBudget(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  std::size_t used_bytes() const { return used_bytes_; }
  bool has_room() const { return used_bytes_ < limit_bytes_; }

  bool try_take(std::size_t bytes) {
    std::size_t used = used_bytes_;
    while (used < limit_bytes_) {
      if (used_bytes_.compare_exchange_weak(used, used + bytes)) return true;
    }
    return false;
  }

  void give_back(std::size_t bytes) {
    if (used_bytes_.fetch_sub(bytes) - bytes < limit_bytes_) waiters_.wake_all();
  }

  WaitList& waiters() { return waiters_; }

 private:
  const std::size_t limit_bytes_;
  std::atomic<std::size_t> used_bytes_ = 0;
  WaitList waiters_;
};

}  // namespace sluice::engine
