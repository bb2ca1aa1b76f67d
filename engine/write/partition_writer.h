#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/write/active_segment.h"
#include "engine/write/commit_queue.h"
#include "engine/write/replica_role.h"
#include "engine/write/run_builder.h"
#include "engine/write/zeros_ahead.h"
#include "sluice/stream.h"

namespace sluice::engine {

struct WriterSettings {
  std::chrono::milliseconds flush_interval{};
  // With less than this waiting, a busy partition gathers more rather than start another write.
  // A share of this size makes a good run by itself.
  std::size_t large_run_bytes = 0;
  KeyHasher hash_key;
  // Called on the housekeeper when a partition has begun a new segment.
  std::function<void(std::uint32_t partition)> on_rolled;
};

// How a writer has its partition's log read, on the housekeeper.
struct LogReading {
  CheckIds check_ids;
  SearchKeys search_keys;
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
                  const StreamConfig& config, WriterSettings settings,
                  std::shared_ptr<ProgressPublisher> publisher, LogReading reading);

  using OnDone = io::SureFunction<void(Result<>)>;

  enum class Settle {
    kFlush,
    kSeal,  // Also starts a new segment, unless the last one is empty.
  };

  // From any thread.
  void append(Share share);
  const WriterSettings& settings() const { return settings_; }
  // Whether the worker has yet to begin on some share.
  bool has_backlog() const { return waiting_shares_ > 0; }
  void reconfigure(const StreamConfig& config);
  // Flushes what is confirmed, and calls back on the worker.
  void settle(Settle how, OnDone on_done);
  // These two finish the shares that came first, flush, and call back on the worker.
  // If this succeeds, the partition's files are the caller's to change until it calls resume. One
  // caller at a time.
  void pause(OnDone on_paused);
  void close(OnDone on_closed);
  // The partition now ends at `end_offset`.
  void resume(std::uint64_t end_offset);

  // Only of a replica, and likewise from any thread. One halt at a time.
  void attach(ReplicaEvents events);
  void halt(Halt halt);
  // After a halt that found it flushed up to `flushed_offset`.
  void take_role(ReplicaRole::Kind kind, std::uint64_t marker_offset, std::uint64_t flushed_offset);
  void commit(std::uint64_t offset);
  void append(Parcel parcel);

 private:
  struct Settling {
    Settle how;
    OnDone on_done;
  };

  // Work for the housekeeper. What it returns is flushed before the next step.
  using Step = io::SureFunction<Result<FlushTargets>()>;
  struct Errand {
    std::array<Step, 4> steps;  // The empty ones are passed over.
    OnDone on_handed_back;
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
  bool must_roll() const;
  bool wants_seal() const;
  // Of shares, or of a follower's parcels.
  bool has_waiting_runs() const { return !builder_.empty() || has_shipped_runs(); }
  bool has_shipped_runs() const { return replica_ && !replica_->shipped.empty(); }
  std::size_t first_waiting_bytes() const;
  // Of a ParcelHeader: what the state must allow for before the next run is written.
  std::uint32_t flags_to_admit() const;
  void search_keys_if_needed();
  void dispatch_run();
  Result<> fill_and_submit(Flight& flight, std::int64_t wall_ns);
  Result<> submit_write(Flight& flight, BuiltRun& run, std::int64_t wall_ns);
  Packing next_packing() const;
  void submit(Flight& flight, std::shared_ptr<io::Buffer> buffer, std::span<char> blocks,
              bool durably);
  void prepare_for_later_runs();
  void write_zeros_if_due();
  void flush_if_due();

  void when_drained();
  void hand_over(Errand errand);
  void hand_over(io::SureFunction<Result<>()> job, OnDone on_handed_back);
  void take_steps(Errand errand, Result<> result);
  Result<> recover(AfterRecovery after);
  // Makes the segment ready for the first share.
  void begin_preparing();
  Result<FlushTargets> prepare_state(std::uint32_t admitted_flags);
  Result<FlushTargets> finish_preparing(bool has_share, bool is_awaited);
  void handle_failure();
  void on_prepared(const Result<>& result);
  void give_back_slot();
  void begin_pause();
  void end_pause();
  void finish_closing();
  Error closed() const;

  // partition_writer_replica.cc
  void give_up_role();
  void stop_replica(const Error& error);
  void exchange_progress();
  void ship(const Flight& flight) const;
  // Whether every run that it has will be confirmed if it waits, as a roll needs.
  bool can_empty_queue() const;
  bool awaits_commit_to_roll() const;
  void dispatch_shipped();
  std::vector<RunContent> choose_shipped() const;
  Result<> submit_shipped();
  bool settle_replica();
  void recover_replica();
  Error not_leader() const;
  std::unexpected<Error> bad_parcel() const;

  const std::shared_ptr<PartitionLog> log_;
  WorkerContext& context_;
  const WriterSettings settings_;
  const SearchKeys search_keys_;

  std::atomic<std::size_t> waiting_shares_ = 0;
  std::atomic<std::size_t> unfinished_rolls_ = 0;  // Sealing and retention are yet to follow.

  LookUpLane look_ups_;
  Codec codec_;
  ConditionChecker conditions_;
  RunBuilder builder_;
  ZerosAhead zeros_;
  std::vector<Settling> settlings_;
  bool flush_timer_running_ = false;
  bool flush_interval_passed_ = false;
  bool pump_scheduled_ = false;
  // Set from before its slot is written until that is flushed. The housekeeper's.
  std::optional<std::uint64_t> state_failures_;
  bool clock_stepped_ = false;        // The next run needs a new segment.
  std::uint32_t admitted_flags_ = 0;  // Of a ParcelHeader, that the state durably allows for.
  std::optional<ReplicaRole> replica_;
  Slot slot_ = Slot::kNone;
  bool used_slot_ = false;
  Phase phase_ = Phase::kOpen;
  OnDone on_closed_;
  OnDone on_paused_;
  // The shares that have come since a pause was asked for. Set until it is over.
  std::optional<std::vector<Share>> held_;

  // The housekeeper has the members below while this is set, unless it is paused.
  bool handed_over_ = false;
  ActiveSegment segment_;
  CommitQueue commits_;
  std::optional<Error> broken_promise_;
};

}  // namespace sluice::engine
