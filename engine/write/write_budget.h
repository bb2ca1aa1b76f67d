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
  // Bytes on top of what a batch was let in for, until it is destroyed.
  class Surcharge {
   public:
    Surcharge(WriteBudget& budget, std::size_t bytes) : budget_(budget), bytes_(bytes) {
      budget_.used_bytes_ += bytes_;
    }
    Surcharge(const Surcharge&) = delete;
    Surcharge& operator=(const Surcharge&) = delete;
    ~Surcharge() { budget_.give_back(bytes_); }

   private:
    WriteBudget& budget_;
    std::size_t bytes_;
  };

  explicit WriteBudget(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}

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
