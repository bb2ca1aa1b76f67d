#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace sluice::cli {

// Runs a function that can wait in the middle of any call. It has a thread for its stack alone: it
// and its caller never run at the same time, so they share everything without locks.
class Coroutine {
 public:
  // `body` begins at the first resume(), and has to have returned before this is destroyed.
  explicit Coroutine(std::function<void()> body)
      : thread_([this, body = std::move(body)] {
          wait_for_turn(true);
          body();
          is_done_ = true;
          pass_turn(false);
        }) {}

  // Returns when the body yields or returns.
  void resume() {
    pass_turn(true);
    wait_for_turn(false);
  }
  // For the body.
  void yield() {
    pass_turn(false);
    wait_for_turn(true);
  }
  bool is_done() const { return is_done_; }

 private:
  void pass_turn(bool to_body) {
    const std::scoped_lock lock(mutex_);
    is_bodys_turn_ = to_body;
    passed_.notify_one();
  }
  void wait_for_turn(bool as_body) {
    std::unique_lock lock(mutex_);
    passed_.wait(lock, [&] { return is_bodys_turn_ == as_body; });
  }

  std::mutex mutex_;
  std::condition_variable passed_;
  bool is_bodys_turn_ = false;
  bool is_done_ = false;
  std::jthread thread_;
};

}  // namespace sluice::cli
