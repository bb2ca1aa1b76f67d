#pragma once

#include <deque>
#include <memory>

#include "server/broker/catalog.h"

namespace sluice::server {

// Applies the limits of the streams that the server only reads, which may have no writer to do it.
// It is a stream's writer only for the moment that it takes, and only if there is something to
// remove, so the stream stays free for `append` and `alter`.
class RetentionRounds {
 public:
  RetentionRounds(EventLoop& loop, Log& log, Engine engine, Catalog& catalog)
      : loop_(loop), log_(log), engine_(std::move(engine)), catalog_(catalog) {}

  // Unless the last round is still under way.
  void start_round();
  // Leaves out the rest of this round.
  void stop() { stopped_ = true; }

 private:
  void visit_next();

  EventLoop& loop_;
  Log& log_;
  const Engine engine_;
  Catalog& catalog_;
  bool under_way_ = false;
  bool stopped_ = false;
  std::deque<std::shared_ptr<ServedStream>> due_;
};

}  // namespace sluice::server
