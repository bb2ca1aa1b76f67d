#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/base/read_pacer.h"
#include "io/runtime.h"

namespace sluice::engine {

// What an engine's readers share. A reader borrows a queue only while it has reads to make, so
// thousands that follow the cache cost no rings and no buffers.
// Threads: any but a worker.
class ReadPool {
 public:
  ReadPool(io::Runtime& runtime, std::size_t budget_bytes, std::size_t descriptor_limit,
           const ReadPacer& pacer)
      : runtime_(runtime),
        budget_bytes_(budget_bytes),
        max_idle_queues_(std::clamp(descriptor_limit / 64, kQueuesWithBuffers, kMaxIdleQueues)),
        pacer_(pacer) {
    idle_.reserve(max_idle_queues_);
  }

  const ReadPacer& pacer() const { return pacer_; }
  std::size_t budget_bytes() const { return budget_bytes_; }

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
    std::unique_lock lock(mutex_);
    const bool is_among_few = idle_.size() < kQueuesWithBuffers;
    lock.unlock();
    queue->buffers().shrink_to(is_among_few ? kIdleBufferBytes : kSmallIdleBufferBytes);
    lock.lock();
    if (idle_.size() < max_idle_queues_) idle_.push_back(std::move(queue));
  }

  // The budget only limits reading ahead, so a reader never waits for it.
  bool has_room() const { return used_bytes_ < budget_bytes_; }
  // What comes from an archive spends most of its time on the way, so more of it must be asked for.
  bool has_room_for_fetches() const { return used_bytes_ < 2 * budget_bytes_; }
  void take(std::size_t bytes) { used_bytes_ += bytes; }
  void give_back(std::size_t bytes) { used_bytes_ -= bytes; }

 private:
  // Making a queue costs more than a look-up does, and many threads may be making those.
  static constexpr std::size_t kMaxIdleQueues = 64;
  static constexpr std::size_t kQueuesWithBuffers = 8;
  static constexpr std::size_t kIdleBufferBytes = std::size_t{4} << 20;
  static constexpr std::size_t kSmallIdleBufferBytes = std::size_t{256} << 10;

  io::Runtime& runtime_;
  const std::size_t budget_bytes_;
  const std::size_t max_idle_queues_;
  const ReadPacer& pacer_;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<io::Queue>> idle_;
};

}  // namespace sluice::engine
