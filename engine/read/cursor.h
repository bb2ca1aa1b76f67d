#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>

#include "engine/partition/partition_log.h"
#include "engine/read/window.h"
#include "io/event.h"
#include "io/mailbox.h"

namespace sluice::engine {

// How a reader hears of changes, so that it need not look at the partitions that have none.
struct Wakeups {
  explicit Wakeups(io::Event the_event) : event(std::move(the_event)) {}

  io::Event event;
  io::Mailbox<std::size_t> cursors;
};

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
    if (is_waiting()) log_->waiters().note_one_left();
  }

  PartitionLog& log() const { return *log_; }

  // Has `number` posted to `wakeups` at the partition's next change.
  void wake_at_change(const std::shared_ptr<Wakeups>& wakeups, std::size_t number) {
    if (!waiting_) waiting_ = std::make_shared<std::atomic<bool>>(false);
    if (waiting_->exchange(true)) return;
    log_->waiters().add([waiting = waiting_, weak = std::weak_ptr(wakeups), number] {
      *waiting = false;
      if (const auto alive = weak.lock()) {
        alive->cursors.push(number);
        alive->event.set();
      }
    });
  }
  bool is_waiting() const { return waiting_ && *waiting_; }

  Place planned;  // Where its next window starts.
  Place decoded;  // Where it goes back to if its windows are dropped.
  // Until it is past this offset, the reader has seen no record that a tombstone could delete.
  std::uint64_t start_offset = 0;
  std::uint64_t stop_offset = std::numeric_limits<std::uint64_t>::max();
  int pinpoints_left = 0;  // Windows that may read just its first records out of a grouped run.
  std::optional<io::Duration> next_look;  // For changes to its files, as an uptime.
  bool has_skipped_early_segments = false;
  bool in_rotation = false;
  bool suspended = false;
  bool paused = false;  // Its next window depends on one that is under way.

 private:
  std::shared_ptr<PartitionLog> log_;
  std::shared_ptr<std::atomic<bool>> waiting_;
};

}  // namespace sluice::engine
