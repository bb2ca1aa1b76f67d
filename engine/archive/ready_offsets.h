#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

namespace sluice::engine {

// For each partition, the segments before an offset are regrouped and may be uploaded. No rewrite
// but an erasure touches them any more.
// Threads: any but a worker.
class ReadyOffsets {
 public:
  std::uint64_t of(std::uint32_t partition) const {
    const std::scoped_lock lock(mutex_);
    const auto found = offsets_.find(partition);
    return found == offsets_.end() ? 0 : found->second;
  }
  void raise(std::uint32_t partition, std::uint64_t offset) {
    const std::scoped_lock lock(mutex_);
    offsets_[partition] = std::max(offsets_[partition], offset);
  }
  void lower(std::uint32_t partition, std::uint64_t offset) {
    const std::scoped_lock lock(mutex_);
    const auto found = offsets_.find(partition);
    if (found != offsets_.end()) found->second = std::min(found->second, offset);
  }

  // The records before this were in the archive, so any that are not are due at once.
  std::uint64_t owed(std::uint32_t partition) const {
    const std::scoped_lock lock(mutex_);
    const auto found = owed_offsets_.find(partition);
    return found == owed_offsets_.end() ? 0 : found->second;
  }
  void set_owed(std::uint32_t partition, std::uint64_t offset) {
    const std::scoped_lock lock(mutex_);
    owed_offsets_[partition] = offset;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::uint32_t, std::uint64_t> offsets_;
  std::map<std::uint32_t, std::uint64_t> owed_offsets_;
};

}  // namespace sluice::engine
