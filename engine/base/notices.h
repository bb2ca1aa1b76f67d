#pragma once

#include <algorithm>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/errors.h"

namespace sluice::engine {

// What a stream has to tell its host, each thing once. The library itself prints nothing.
// Threads: any but a worker.
class Notices {
 public:
  void add(std::string_view text) {
    std::string line = printable(text);
    const std::scoped_lock lock(mutex_);
    if (std::ranges::find(lines_, line) != lines_.end()) return;
    if (lines_.size() == kMaxLines) lines_.pop_front();
    lines_.push_back(std::move(line));
  }

  std::vector<std::string> lines() const {
    const std::scoped_lock lock(mutex_);
    return {lines_.begin(), lines_.end()};
  }

 private:
  static constexpr std::size_t kMaxLines = 1000;
  mutable std::mutex mutex_;
  std::deque<std::string> lines_;
};

}  // namespace sluice::engine
