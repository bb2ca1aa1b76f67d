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

#include "engine/partition/partition_log.h"
#include "engine/write/append.h"
#include "engine/write/flight.h"
#include "engine/write/publisher.h"
#include "engine/write/worker_context.h"
#include "engine/write/write_head.h"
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

// Group commit for one partition: gathers batches into runs, keeps several writes in flight, and
// confirms in order. Its offsets only ever stand as
//
//   flushed <= confirmed <= written <= dispatched
//
// It lives on its worker, where it takes no lock and never blocks. For blocking work it drains its
// writes and lends its WriteHead to the housekeeper.
class PartitionWriter final : public std::enable_shared_from_this<PartitionWriter>,
                              private FileSlots::Holder {
 public:
  PartitionWriter(std::shared_ptr<PartitionLog> log, WorkerContext& context,
                  WriterSettings settings, std::shared_ptr<IdleSync> idle_sync);

  enum class Settle {
    kFlush,
    kSeal,  // Also starts a new segment, unless the last one is empty.
  };

  // From any thread.
  void append(Share share);
  void set_segment_bytes(std::uint64_t size_bytes) { segment_bytes_ = size_bytes; }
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
  bool segment_is_too_full_for(std::size_t size_bytes) const;
  void dispatch_run();
  void gather(Flight& flight);
  void add_records(Share& share);
  Result<> encode(Flight& flight);
  void submit_write(Flight& flight);
  void on_written(Flight& flight, bool durably, const io::Result<std::size_t>& result);
  std::optional<io::ByteRange> claim_space();
  void ask_for_space();

  bool must_drain() const;
  void flush_if_due();
  void on_flushed(std::uint64_t offset, const io::Result<std::size_t>& result);
  void confirm_ready_flights();

  void when_drained();
  void hand_over(std::move_only_function<Result<>()> job,
                 std::move_only_function<void(const Result<>&)> on_done);
  Result<> recover();
  void begin_preparing();
  // Makes the head ready for a share of `first_bytes`.
  Result<> prepare(std::size_t first_bytes, bool seal);
  void drop_head();
  void restart_from_head();
  void handle_failure();
  void on_prepared(const Result<>& result);
  void give_back_slot();
  void finish_closing();

  const std::shared_ptr<PartitionLog> log_;
  WorkerContext& context_;
  const WriterSettings settings_;
  std::atomic<std::uint64_t> segment_bytes_ = limits::kMaxSegmentBytes;
  const ChunkSeed seed_;
  const std::shared_ptr<Publisher> publisher_;

  std::deque<Share> pending_;
  std::size_t pending_bytes_ = 0;
  std::vector<Settling> settlings_;
  std::deque<Flight> flights_;
  std::size_t writes_in_flight_ = 0;
  bool flush_in_flight_ = false;
  bool flush_timer_running_ = false;
  bool flush_interval_passed_ = false;
  bool pump_scheduled_ = false;
  Slot slot_ = Slot::kNone;
  bool used_slot_ = false;
  Phase phase_ = Phase::kOpen;
  std::move_only_function<void(Result<>)> on_closed_;
  std::optional<Error> failure_;  // While it is set, nothing is confirmed.
  std::uint64_t dispatched_bytes_ = 0;
  std::uint64_t dispatched_bytes_at_flush_ = 0;

  // The housekeeper has the members below while this is set.
  bool handed_over_ = false;
  std::optional<WriteHead> head_;     // Empty until the partition has recovered.
  std::optional<Promised> promised_;  // Empty until it first has.
  std::uint64_t written_offset_ = 0;
  std::optional<Error> broken_promise_;
};

}  // namespace sluice::engine
