#include "server/broker/read_scheduler.h"

#include "server/broker/subscription.h"

namespace sluice::server {
namespace {

// Then the sockets get a turn.
constexpr std::chrono::microseconds kMaxRunTime{500};

}  // namespace

void ReadScheduler::enqueue(std::weak_ptr<Subscription> subscription, bool first) {
  queue_.insert(first ? queue_.begin() : queue_.end(), std::move(subscription));
  run_later();
}

void ReadScheduler::run_later() {
  if (!queue_.empty() && !std::exchange(run_is_posted_, true)) loop_.post([this] { run(); });
}

void ReadScheduler::run() {
  const Clock::time_point deadline = Clock::now() + kMaxRunTime;
  for (std::size_t left = queue_.size(); left > 0; --left) {
    const std::shared_ptr<Subscription> next = queue_.front().lock();
    queue_.pop_front();
    if (next) next->take_turn();
    if (Clock::now() >= deadline) break;
  }
  run_is_posted_ = false;
  run_later();
}

}  // namespace sluice::server
