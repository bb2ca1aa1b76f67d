#pragma once

#include <chrono>
#include <cstddef>
#include <set>
#include <string>

namespace sluice::cluster {

// Keeps a node that dials again and again, or a stranger, from filling the log. In each minute it
// lets a line pass once, and only so many lines.
class NoticeLimiter {
 public:
  static constexpr std::size_t kMaxLines = 32;

  bool admits(const std::string& line, std::chrono::steady_clock::time_point now) {
    if (now >= minute_ends_at_) {
      minute_ends_at_ = now + std::chrono::minutes(1);
      lines_.clear();
    }
    return lines_.size() < kMaxLines && lines_.insert(line).second;
  }

 private:
  std::chrono::steady_clock::time_point minute_ends_at_;
  std::set<std::string> lines_;
};

}  // namespace sluice::cluster
