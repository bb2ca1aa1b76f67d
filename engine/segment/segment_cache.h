#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace sluice::engine {

class OpenSegment;

// Keeps the segments that were read last open, within an engine's share of descriptors and memory.
// Threads: any but a worker.
class SegmentCache {
 public:
  explicit SegmentCache(std::size_t max_segments) : max_segments_(max_segments) {}

  void keep(const std::shared_ptr<OpenSegment>& segment, std::size_t memory_bytes) {
    std::vector<Entry> dropped;  // Closed after the lock is released.
    const std::scoped_lock lock(mutex_);
    erase(segment.get());
    entries_.push_back({segment, memory_bytes});
    memory_bytes_ += memory_bytes;
    while (entries_.size() > max_segments_ ||
           (memory_bytes_ > kMaxMemoryBytes && entries_.size() > 1)) {
      memory_bytes_ -= entries_.front().memory_bytes;
      dropped.push_back(std::move(entries_.front()));
      entries_.pop_front();
    }
  }

  void drop(const std::shared_ptr<OpenSegment>& segment) {
    const std::scoped_lock lock(mutex_);
    erase(segment.get());
  }

 private:
  static constexpr std::size_t kMaxMemoryBytes = std::size_t{32} << 20;

  struct Entry {
    std::shared_ptr<OpenSegment> segment;
    std::size_t memory_bytes;
  };

  void erase(const OpenSegment* segment) {
    const auto entry =
        std::ranges::find(entries_, segment, [](const Entry& each) { return each.segment.get(); });
    if (entry == entries_.end()) return;
    memory_bytes_ -= entry->memory_bytes;
    entries_.erase(entry);
  }

  const std::size_t max_segments_;
  std::mutex mutex_;
  std::deque<Entry> entries_;  // The least recently used first.
  std::size_t memory_bytes_ = 0;
};

}  // namespace sluice::engine
