#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "server/net/event_loop.h"

namespace sluice::server {

class Subscription;

// Gives subscriptions their turns, and bounds the memory that all their readers hold. A reader at
// the end of its partition holds next to none. Of the others, only so many may be waiting for the
// device, and only the most recently used keep their buffers: the rest are parked, and read again
// from their positions when they can send.
class ReadScheduler {
 public:
  enum class Holding { kNothing, kDeviceReads, kBuffers };

  explicit ReadScheduler(EventLoop& loop) : loop_(loop) {}

  // One whose reads have finished goes first, so that they are not wasted.
  void enqueue(std::weak_ptr<Subscription> subscription, bool first);
  // A subscription must say kNothing before it is destroyed.
  void note(Subscription& subscription, Holding holding);
  // An expression can take long, so readers that have one step on a lane, one at a time. `step`
  // must end with leave_lane().
  void queue_for_lane(Task step);
  void leave_lane();
  // Parks those that have stalled.
  void tick(Clock::time_point now);

 private:
  struct Holder {
    Subscription* subscription = nullptr;
    Clock::time_point since;
  };

  bool can_run() const;
  void run_later();
  void run();

  EventLoop& loop_;
  std::deque<std::weak_ptr<Subscription>> queue_;
  bool run_is_posted_ = false;
  std::deque<Task> lane_queue_;  // The first is under way.
  std::set<const Subscription*> at_device_;
  std::vector<Holder> holders_;  // Least recently used first.
};

}  // namespace sluice::server
