#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/write/active_segment.h"
#include "engine/write/commit_queue.h"
#include "engine/write/run_builder.h"
#include "engine/write/zeros_ahead.h"
#include "sluice/stream.h"

namespace sluice::engine {

struct WriterSettings {
  Durability durability = Durability::kSync;
  std::uint32_t partition_count = 1;
  std::chrono::milliseconds flush_interval{};
  Codec codec = Codec::kNone;
  // With less than this waiting, a busy partition gathers more rather than start another write.
  // A share of this size makes a good run by itself.
  std::size_t large_run_bytes = 0;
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
  const WriterSettings& settings() const { return settings_; }
  // Whether the worker has yet to begin on some share.
  bool has_backlog() const { return waiting_shares_ > 0; }
  void set_size_limits(const StreamConfig& config);
  // Flushes what is confirmed, and calls back on the worker.
  void settle(Settle how, std::move_only_function<void(Result<>)> on_done);
  // Finishes the shares that came first, flushes, and calls back on the worker.
  void close(std::move_only_function<void(Result<>)> on_closed);

 private:
  struct Settling {
    Settle how;
    std::move_only_function<void(Result<>)> on_done;
  };

  // Work for the housekeeper. What it returns is flushed before the next step.
  using Step = std::move_only_function<Result<FlushTargets>()>;
  using OnHandedBack = std::move_only_function<void(const Result<>&)>;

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
  Result<> submit_write(Flight& flight, BuiltRun& run, std::int64_t wall_ns);
  void prepare_for_later_runs();
  void write_zeros_if_due();
  void flush_if_due();

  void when_drained();
  void hand_over(std::deque<Step> steps, OnHandedBack on_done);
  void hand_over(std::move_only_function<Result<>()> job, OnHandedBack on_done);
  void take_steps(std::deque<Step> steps, OnHandedBack on_done, Result<> result);
  Result<> recover(AfterRecovery after);
  // Makes the segment ready for the first share.
  void begin_preparing();
  Result<FlushTargets> prepare_state(bool admit_stray_keys);
  Result<FlushTargets> finish_preparing(bool has_share, bool is_awaited);
  void handle_failure();
  void on_prepared(const Result<>& result);
  void give_back_slot();
  void finish_closing();

  const std::shared_ptr<PartitionLog> log_;
  WorkerContext& context_;
  const WriterSettings settings_;

  std::atomic<std::size_t> waiting_shares_ = 0;
  std::atomic<std::size_t> unfinished_rolls_ = 0;  // Sealing and retention are yet to follow.

  RunBuilder builder_;
  ZerosAhead zeros_;
  std::vector<Settling> settlings_;
  bool flush_timer_running_ = false;
  bool flush_interval_passed_ = false;
  bool pump_scheduled_ = false;
  // Set from before its slot is written until that is flushed. The housekeeper's.
  std::optional<std::uint64_t> state_failures_;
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
