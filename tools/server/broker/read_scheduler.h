#pragma once

#include <deque>
#include <memory>

#include "server/net/event_loop.h"

namespace sluice::server {

class Subscription;

// Gives subscriptions their turns, and the sockets one in between.
class ReadScheduler {
 public:
  explicit ReadScheduler(EventLoop& loop) : loop_(loop) {}

  void enqueue(std::weak_ptr<Subscription> subscription, bool first);

 private:
  void run_later();
  void run();

  EventLoop& loop_;
  std::deque<std::weak_ptr<Subscription>> queue_;
  bool run_is_posted_ = false;
};

}  // namespace sluice::server
