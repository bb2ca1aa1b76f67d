#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <utility>

namespace sluice::server {

// Lets only so many reads be under way, since each holds a reader and its buffers. The others wait
// their turn.
class ReadGate {
 public:
  // Returns whether it has begun a read, which must end with leave().
  using Begin = std::move_only_function<bool()>;

  bool is_full() const { return under_way_ >= kMaxReads; }

  void enter(Begin begin) {
    waiting_.push_back(std::move(begin));
    admit();
  }

  void leave() {
    --under_way_;
    admit();
  }

 private:
  static constexpr std::size_t kMaxReads = 16;

  void admit() {
    for (; !is_full() && !waiting_.empty(); waiting_.pop_front()) {
      if (waiting_.front()()) ++under_way_;
    }
  }

  std::size_t under_way_ = 0;
  std::deque<Begin> waiting_;
};

}  // namespace sluice::server
