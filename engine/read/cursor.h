#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>

#include "engine/partition/partition_log.h"
#include "engine/read/window.h"
#include "io/event.h"

namespace sluice::engine {

// A reader's way through one partition.
class Cursor {
 public:
  explicit Cursor(std::shared_ptr<PartitionLog> log) : log_(std::move(log)) {
    ++log_->reader_count();
  }
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor() {
    --log_->reader_count();
    if (waiting_ && *waiting_) log_->waiters().note_one_left();
  }

  PartitionLog& log() const { return *log_; }

  // Has `event` set at the partition's next change.
  void wake_at_change(const std::shared_ptr<io::Event>& event) {
    if (!waiting_) waiting_ = std::make_shared<std::atomic<bool>>(false);
    if (waiting_->exchange(true)) return;
    log_->waiters().add([waiting = waiting_, weak = std::weak_ptr(event)] {
      *waiting = false;
      if (const auto alive = weak.lock()) alive->set();
    });
  }

  Place planned;  // Where its next window starts.
  Place decoded;  // Where it goes back to if its windows are dropped.
  std::uint64_t stop_offset = std::numeric_limits<std::uint64_t>::max();
  bool has_skipped_early_segments = false;
  bool in_rotation = false;
  bool paused = false;  // Its next window depends on one that is under way.

 private:
  std::shared_ptr<PartitionLog> log_;
  std::shared_ptr<std::atomic<bool>> waiting_;
};

}  // namespace sluice::engine
