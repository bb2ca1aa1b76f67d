#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "io/runtime.h"

namespace sluice::engine {

// What an engine's readers share. A reader borrows a queue only while it has reads to make, so
// thousands that follow the cache cost no rings and no buffers.
// Threads: any but a worker.
class ReadPool {
 public:
  // `queued_write_bytes` tells how much the engine has accepted and not yet confirmed.
  ReadPool(io::Runtime& runtime, std::size_t budget_bytes,
           std::function<std::size_t()> queued_write_bytes)
      : runtime_(runtime),
        budget_bytes_(budget_bytes),
        queued_write_bytes_(std::move(queued_write_bytes)) {}

  std::unique_ptr<io::Queue> borrow_queue() {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      auto queue = std::move(idle_.back());
      idle_.pop_back();
      return queue;
    }
    return runtime_.make_queue();
  }

  // The queue is idle.
  void return_queue(std::unique_ptr<io::Queue> queue) {
    std::ignore = queue->announce_to(nullptr);
    queue->buffers().shrink_to(kIdleBufferBytes);
    const std::scoped_lock lock(mutex_);
    if (idle_.size() < kMaxIdleQueues) idle_.push_back(std::move(queue));
  }

  // The budget only limits reading ahead, so a reader never waits for it.
  bool has_room() const { return used_bytes_ < budget_bytes_; }
  // Every read in flight lengthens a flush, so a reader keeps one while appends are queuing.
  std::size_t allowed_depth(std::size_t wanted) const {
    return queued_write_bytes_() > kQueuingWriteBytes ? 1 : wanted;
  }
  void take(std::size_t bytes) { used_bytes_ += bytes; }
  void give_back(std::size_t bytes) { used_bytes_ -= bytes; }

 private:
  static constexpr std::size_t kQueuingWriteBytes = std::size_t{1} << 20;
  static constexpr std::size_t kMaxIdleQueues = 8;
  static constexpr std::size_t kIdleBufferBytes = std::size_t{4} << 20;

  io::Runtime& runtime_;
  const std::size_t budget_bytes_;
  const std::function<std::size_t()> queued_write_bytes_;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<io::Queue>> idle_;
};

}  // namespace sluice::engine
