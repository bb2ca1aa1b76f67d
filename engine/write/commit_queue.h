#pragma once

#include <algorithm>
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
#include "engine/write/look_up_lane.h"
#include "engine/write/progress_publisher.h"
#include "engine/write/worker_context.h"
#include "engine/write/write_head.h"

namespace sluice::engine {

// A run from its dispatch to its confirm. One made of old ids alone has nothing to write.
struct Flight {
  using Clock = std::chrono::steady_clock;

  std::uint64_t end_offset() const { return page.summary().end.offset; }

  std::vector<Share> shares;
  std::shared_ptr<io::Buffer> buffer;  // Once it is written, kept only for live readers.
  std::uint64_t buffer_position = 0;
  index::Page page;
  std::optional<Tail> tail;  // Only of the last run of a write, until it is promised.
  bool written = true;
  std::unique_ptr<WriteBudget::Surcharge> surcharge;

  Clock::time_point dispatched_at = Clock::now();
  Clock::time_point encoded_at = dispatched_at;
  Clock::time_point written_at = dispatched_at;
  Clock::duration callers_encode_time{};
  io::Duration submitted_uptime{};  // By the runtime, for the ReadPacer.
};

// Sorts a share's unchecked records into its receipt's duplicates and refusals. It may block.
using CheckIds = std::function<Result<>(Share&)>;

// Tracks a partition's runs through their writes and flushes, and confirms them in order. Its
// offsets only ever stand as
//
//   flushed <= written <= dispatched, and confirmed <= confirmable_offset()
//
// Threads: its worker, or the housekeeper while nothing is in flight.
class CommitQueue {
 public:
  // What a flush that begins now will cover.
  struct Flush {
    std::uint64_t offset = 0;
    std::uint64_t dispatched_bytes = 0;
  };

  CommitQueue(std::shared_ptr<PartitionLog> log, WorkerContext& context, Durability durability,
              std::shared_ptr<ProgressPublisher> publisher, CheckIds check_ids,
              LookUpLane& look_ups);

  Durability durability() const { return durability_; }
  void set_durability(Durability durability) {
    durability_ = is_replica_ ? Durability::kSync : durability;
  }
  // Empty until the partition has first recovered.
  const std::optional<Promised>& promised() const { return promised_; }
  // While it is set, nothing is confirmed.
  const std::optional<Error>& failure() const { return failure_; }
  std::size_t flight_count() const { return flights_.size(); }
  std::size_t writes_in_flight() const { return writes_in_flight_; }
  bool flush_in_flight() const { return flush_in_flight_; }
  bool has_unflushed_writes() const {
    return promised_ && written_offset_ > promised_->flushed_offset;
  }
  bool is_all_flushed() const {
    return writes_in_flight_ == 0 && !flush_in_flight_ && !has_unflushed_writes();
  }
  // Whether no run is waiting for the disk. A replica's may still wait for the commit point.
  bool is_at_rest() const { return is_replica_ ? is_all_flushed() : flights_.empty(); }
  std::uint64_t confirmed_offset() const { return confirmed_offset_; }
  // What the next run's frame vouches for. To a replica's recovery, that is committed too.
  std::uint64_t proven_offset() const {
    return is_replica_ ? confirmed_offset_ : promised_->flushed_offset;
  }
  std::uint64_t dispatched_bytes() const { return dispatched_bytes_; }
  std::uint64_t unflushed_bytes() const { return dispatched_bytes_ - dispatched_bytes_at_flush_; }

  // The reference lasts until the flight is confirmed or failed.
  Flight& add_flight(index::Boundary start);
  Flight& add_flight(const index::Page& run);
  // The write holds that flight's run, and those of any after it.
  void begin_write(Flight& flight);
  // With `flushed_offset` if the write was alone, and has flushed all up to there.
  void end_write(Flight& flight, std::optional<std::uint64_t> flushed_offset,
                 const io::Result<std::size_t>& result);
  Flush begin_flush();
  void end_flush(Flush flush, const io::Result<std::size_t>& result);
  void note_failure(Error error);

  // Makes readable, and then confirms, each flight that the gate lets through.
  void confirm_ready_flights();

  // After a recovery or a roll: all up to here is flushed.
  void restart(Promised promised);
  // After the recovery that follows a failure.
  void fail_flights();

  // The rest are for a replica, and all but the first need it to be at rest.
  void raise_commit_point(std::uint64_t offset);
  // To what it has flushed. Returns it.
  std::uint64_t lower_commit_point();
  // Their runs stay, and may yet be committed.
  void abandon_producers(const Error& error);
  // Has the next recovery cut the log there.
  void forget_from(std::uint64_t offset);
  // After a recovery: these are its flights.
  void restore(const std::vector<index::Page>& uncommitted);

 private:
  // The one gate. No record at or after this offset is confirmed, or shown to a reader.
  std::uint64_t confirmable_offset() const { return std::min(stored_offset(), commit_offset_); }
  std::uint64_t stored_offset() const {
    return durability_ == Durability::kSync ? promised_->flushed_offset : written_offset_;
  }
  void make_readable(Flight& flight);
  void answer_producers(Flight& flight);
  void check_ids_and_finish(Share share);

  const std::shared_ptr<PartitionLog> log_;
  WorkerContext& context_;
  const bool is_replica_;
  Durability durability_ = Durability::kSync;
  const std::shared_ptr<ProgressPublisher> publisher_;
  const std::shared_ptr<ProgressPublisher::Partition> published_;
  const CheckIds check_ids_;
  LookUpLane& look_ups_;

  std::deque<Flight> flights_;
  std::size_t writes_in_flight_ = 0;
  bool flush_in_flight_ = false;
  std::optional<Error> failure_;
  std::optional<Promised> promised_;
  std::uint64_t written_offset_ = 0;
  std::uint64_t confirmed_offset_ = 0;
  std::uint64_t commit_offset_;  // Without other replicas, it holds nothing back.
  std::uint64_t dispatched_bytes_ = 0;
  std::uint64_t dispatched_bytes_at_flush_ = 0;
};

}  // namespace sluice::engine
