#pragma once

#include <deque>
#include <memory>
#include <utility>

#include "engine/cluster/protocol/surroundings.h"

namespace sluice::cluster {

// Lets a callback tell whether the object that has this as a member still exists.
class Life {
 public:
  using Watch = std::weak_ptr<void>;

  Life() = default;
  Life(const Life&) = delete;
  Life& operator=(const Life&) = delete;

  Watch watch() const { return token_; }

 private:
  std::shared_ptr<void> token_ = std::make_shared<bool>();
};

// Runs blocking work one piece at a time, in order. What it has begun outlives it.
class Lane {
 public:
  explicit Lane(Surroundings& surroundings) : queue_(std::make_shared<Queue>(surroundings)) {}

  bool is_idle() const { return queue_->jobs.empty(); }

  // Gives the result of `work` to `then`, on the node's thread. Neither begins once `owner` is
  // gone.
  template <typename Work, typename Then>
  void run(Life::Watch owner, Work work, Then then) {
    auto job = [work = std::move(work), then = std::move(then)]() mutable -> Task {
      return [then = std::move(then), result = work()]() mutable { then(std::move(result)); };
    };
    queue_->jobs.push_back({std::move(owner), std::move(job)});
    if (queue_->jobs.size() == 1) begin_first(queue_);
  }

 private:
  struct Job {
    Life::Watch owner;
    std::move_only_function<Task()> work;
  };
  struct Queue {
    explicit Queue(Surroundings& the_surroundings) : surroundings(the_surroundings) {}
    Surroundings& surroundings;
    std::deque<Job> jobs;  // The first is under way.
  };

  static void begin_first(const std::shared_ptr<Queue>& queue) {
    while (!queue->jobs.empty() && queue->jobs.front().owner.expired()) queue->jobs.pop_front();
    if (queue->jobs.empty()) return;
    queue->surroundings.run_blocking([queue, work = std::move(queue->jobs.front().work)]() mutable {
      Task then = std::exchange(work, nullptr)();
      queue->surroundings.post([queue, then = std::move(then)]() mutable {
        if (!queue->jobs.front().owner.expired()) then();
        queue->jobs.pop_front();
        begin_first(queue);
      });
    });
  }

  std::shared_ptr<Queue> queue_;
};

}  // namespace sluice::cluster
