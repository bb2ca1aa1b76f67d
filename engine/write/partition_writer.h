#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/write/active_segment.h"
#include "engine/write/commit_queue.h"
#include "engine/write/run_builder.h"
#include "sluice/stream.h"

namespace sluice::engine {

struct WriterSettings {
  Durability durability = Durability::kSync;
  std::uint32_t partition_count = 1;
  std::chrono::milliseconds flush_interval{};
  Codec codec = Codec::kNone;
  // With less than this waiting, a busy partition gathers more rather than start another write.
  std::size_t pipelined_run_bytes = 0;
  // Called on the housekeeper when a partition has begun a new segment.
  std::function<void(std::uint32_t partition)> on_rolled;
};

// Group commit for one partition. It decides when the RunBuilder makes a run, has the ActiveSegment
// place it, submits the writes and flushes, and reports them to the CommitQueue, which confirms.
//
// It lives on its worker, where it takes no lock and never blocks. For blocking work it drains its
// writes, and lends the ActiveSegment and the CommitQueue to the housekeeper.
class PartitionWriter final : public std::enable_shared_from_this<PartitionWriter>,
                              private FileSlots::Holder {
 public:
  PartitionWriter(std::shared_ptr<PartitionLog> log, WorkerContext& context,
                  WriterSettings settings, std::shared_ptr<ProgressPublisher> publisher,
                  CheckIds check_ids);

  enum class Settle {
    kFlush,
    kSeal,  // Also starts a new segment, unless the last one is empty.
  };

  // From any thread.
  void append(Share share);
  void set_segment_bytes(std::uint64_t size_bytes) { segment_.set_size_limit(size_bytes); }
  // Flushes what is confirmed, and calls back on the worker.
  void settle(Settle how, std::move_only_function<void(Result<>)> on_done);
  // Finishes the shares that came first, flushes, and calls back on the worker.
  void close(std::move_only_function<void(Result<>)> on_closed);

 private:
  struct Settling {
    Settle how;
    std::move_only_function<void(Result<>)> on_done;
  };

  enum class Slot { kNone, kRequested, kHeld, kWantedBack };
  enum class Phase { kOpen, kClosing, kClosed };

  void on_slot_granted() override;
  void on_slot_wanted_back() override;

  void schedule_pump();
  // Takes whatever step is possible now.
  void pump();

  bool may_dispatch() const;
  bool must_drain() const;
  bool must_admit_stray_keys() const;
  void dispatch_run();
  Result<> submit_write(Flight& flight, std::int64_t wall_ns);
  void flush_if_due();

  void when_drained();
  void hand_over(std::move_only_function<Result<>()> job,
                 std::move_only_function<void(const Result<>&)> on_done);
  Result<> recover();
  void begin_preparing();
  // Makes the segment ready for a share of `first_bytes`.
  Result<> prepare(std::size_t first_bytes, bool seal, bool admit_stray_keys);
  void handle_failure();
  void on_prepared(const Result<>& result);
  void give_back_slot();
  void finish_closing();

  const std::shared_ptr<PartitionLog> log_;
  WorkerContext& context_;
  const WriterSettings settings_;

  RunBuilder builder_;
  std::vector<Settling> settlings_;
  bool flush_timer_running_ = false;
  bool flush_interval_passed_ = false;
  bool pump_scheduled_ = false;
  bool clock_stepped_ = false;        // The next run needs a new segment.
  bool admitted_stray_keys_ = false;  // PartitionState::kKeysRouted is durably clear.
  Slot slot_ = Slot::kNone;
  bool used_slot_ = false;
  Phase phase_ = Phase::kOpen;
  std::move_only_function<void(Result<>)> on_closed_;

  // The housekeeper has the members below while this is set.
  bool handed_over_ = false;
  ActiveSegment segment_;
  CommitQueue commits_;
  std::optional<Error> broken_promise_;
};

}  // namespace sluice::engine
