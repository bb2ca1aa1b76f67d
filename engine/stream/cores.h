#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "engine/stream/core.h"

namespace sluice::engine {

// A Core for each file system that an engine has been used on. They share no thread, queue or
// budget, so a disk that stalls holds up only its own streams.
// Threads: any number of callers at once.
class Cores {
 public:
  // Is given the count of those that there are.
  using StartCore = std::function<Result<std::shared_ptr<Core>>(std::size_t)>;

  // Without `start_core`, the first serves all.
  Cores(std::shared_ptr<Core> first, StartCore start_core)
      : first_(std::move(first)), start_core_(std::move(start_core)) {}

  const std::shared_ptr<Core>& first() const { return first_; }

  Result<std::shared_ptr<Core>> for_directory(const std::string& directory) {
    if (!start_core_) return first_;
    const std::uint64_t device = first_->runtime().disk().device_of(directory);
    const std::scoped_lock lock(mutex_);
    if (const auto known = by_device_.find(device); known != by_device_.end()) return known->second;
    if (cores_.size() < limits::kMaxIsolatedFileSystems) {
      cores_.push_back(cores_.empty() ? first_ : SLUICE_TRY(start_core_(cores_.size())));
    }
    return by_device_.emplace(device, cores_[by_device_.size() % cores_.size()]).first->second;
  }

 private:
  const std::shared_ptr<Core> first_;
  const StartCore start_core_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Core>> cores_;
  std::map<std::uint64_t, std::shared_ptr<Core>> by_device_;
};

}  // namespace sluice::engine
