#include "server/broker/read_scheduler.h"

#include "server/broker/subscription.h"

namespace sluice::server {
namespace {

constexpr std::size_t kMaxAtDevice = 16;
constexpr std::size_t kMaxHolders = 48;
constexpr std::chrono::seconds kMaxIdleHolding{2};
// Then the sockets get a turn.
constexpr std::chrono::microseconds kMaxRunTime{500};

}  // namespace

void ReadScheduler::enqueue(std::weak_ptr<Subscription> subscription, bool first) {
  queue_.insert(first ? queue_.begin() : queue_.end(), std::move(subscription));
  run_later();
}

void ReadScheduler::note(Subscription& subscription, Holding holding) {
  at_device_.erase(&subscription);
  std::erase_if(holders_, [&](const Holder& each) { return each.subscription == &subscription; });
  if (holding == Holding::kDeviceReads) at_device_.insert(&subscription);
  if (holding == Holding::kBuffers) holders_.push_back({&subscription, Clock::now()});
  if (holders_.size() > kMaxHolders) holders_.front().subscription->park();
  run_later();
}

void ReadScheduler::queue_for_lane(Task step) {
  lane_queue_.push_back(std::move(step));
  if (lane_queue_.size() == 1) loop_.post(std::move(lane_queue_.front()));
}

void ReadScheduler::leave_lane() {
  lane_queue_.pop_front();
  if (!lane_queue_.empty()) loop_.post(std::move(lane_queue_.front()));
}

void ReadScheduler::tick(Clock::time_point now) {
  while (!holders_.empty() && now >= holders_.front().since + kMaxIdleHolding) {
    holders_.front().subscription->park();
  }
}

bool ReadScheduler::can_run() const { return !queue_.empty() && at_device_.size() < kMaxAtDevice; }

void ReadScheduler::run_later() {
  if (can_run() && !std::exchange(run_is_posted_, true)) loop_.post([this] { run(); });
}

void ReadScheduler::run() {
  const Clock::time_point deadline = Clock::now() + kMaxRunTime;
  for (std::size_t left = queue_.size(); left > 0 && can_run(); --left) {
    const std::shared_ptr<Subscription> next = queue_.front().lock();
    queue_.pop_front();
    if (next) next->take_turn();
    if (Clock::now() >= deadline) break;
  }
  run_is_posted_ = false;
  run_later();
}

}  // namespace sluice::server
