#include "engine/write/partition_writer.h"

#include <algorithm>
#include <utility>

namespace sluice::engine {
namespace {

constexpr std::size_t kMaxWritesInFlight = 8;
// Bounds what recovery must check and write again.
constexpr std::uint64_t kMaxUnflushedBytes = std::uint64_t{64} << 20;

}  // namespace

PartitionWriter::PartitionWriter(std::shared_ptr<PartitionLog> log, WorkerContext& context,
                                 WriterSettings settings,
                                 std::shared_ptr<ProgressPublisher> publisher, CheckIds check_ids)
    : log_(std::move(log)),
      context_(context),
      settings_(std::move(settings)),
      segment_(log_, settings_.partition_count),
      commits_(log_, context, settings_.durability, std::move(publisher), std::move(check_ids)) {}

void PartitionWriter::append(Share share) {
  context_.worker.post([self = shared_from_this(), share = std::move(share)]() mutable {
    if (self->phase_ != Phase::kOpen) {
      share.finish(closed_error(self->log_->stream()->layout.directory()).error());
      return;
    }
    self->builder_.add(std::move(share));
    self->schedule_pump();
  });
}

void PartitionWriter::settle(Settle how, std::move_only_function<void(Result<>)> on_done) {
  context_.worker.post([self = shared_from_this(), how, on_done = std::move(on_done)]() mutable {
    if (self->phase_ != Phase::kOpen) {
      on_done(closed_error(self->log_->stream()->layout.directory()));
      return;
    }
    self->settlings_.push_back({how, std::move(on_done)});
    self->pump();
  });
}

void PartitionWriter::close(std::move_only_function<void(Result<>)> on_closed) {
  context_.worker.post([self = shared_from_this(), on_closed = std::move(on_closed)]() mutable {
    self->phase_ = Phase::kClosing;
    self->on_closed_ = std::move(on_closed);
    self->pump();
  });
}

void PartitionWriter::on_slot_granted() {
  slot_ = Slot::kHeld;
  used_slot_ = false;
  schedule_pump();
}

void PartitionWriter::on_slot_wanted_back() {
  slot_ = Slot::kWantedBack;
  schedule_pump();
}

// Later rather than now, so that the batches that arrived together go into one run.
void PartitionWriter::schedule_pump() {
  if (std::exchange(pump_scheduled_, true)) return;
  context_.worker.post([self = shared_from_this()] {
    self->pump_scheduled_ = false;
    self->pump();
  });
}

void PartitionWriter::pump() {
  if (handed_over_ || phase_ == Phase::kClosed) return;
  if (may_dispatch()) {
    dispatch_run();
    commits_.confirm_ready_flights();
    // One at a time, so that the device begins on this run while the next is encoded.
    if (may_dispatch()) schedule_pump();
  }
  if (commits_.failure()) {
    if (commits_.writes_in_flight() == 0 && !commits_.flush_in_flight()) handle_failure();
    return;
  }
  const bool needs_flush = segment_.is_recovered() && commits_.has_unflushed_writes();
  if (needs_flush) flush_if_due();
  if (commits_.flight_count() == 0 && !needs_flush && !commits_.flush_in_flight() &&
      !may_dispatch()) {
    when_drained();
  }
}

bool PartitionWriter::may_dispatch() const {
  if (builder_.empty() || commits_.failure() || !segment_.is_open() || must_drain()) return false;
  if (commits_.unflushed_bytes() >= kMaxUnflushedBytes) return false;
  return commits_.flight_count() == 0 ||
         (builder_.waiting_bytes() >= settings_.pipelined_run_bytes &&
          commits_.writes_in_flight() < kMaxWritesInFlight);
}

bool PartitionWriter::must_drain() const {
  if (!settlings_.empty()) return true;
  if (builder_.empty()) return slot_ == Slot::kWantedBack || phase_ == Phase::kClosing;
  return clock_stepped_ || must_admit_stray_keys() ||
         segment_.is_too_full_for(builder_.first_share_bytes()) ||
         (slot_ == Slot::kWantedBack && used_slot_);
}

bool PartitionWriter::must_admit_stray_keys() const {
  return builder_.has_met_stray_keys() && !admitted_stray_keys_;
}

void PartitionWriter::dispatch_run() {
  const AgeClock::Reading now = log_->stream()->clock.read();
  clock_stepped_ = !segment_.suits(now);
  if (clock_stepped_) return;
  used_slot_ = true;
  const index::Boundary start = segment_.tail().end;
  Flight& flight = commits_.add_flight(start);
  flight.shares =
      builder_.build(context_.encoder, start.offset, segment_.room_bytes(), segment_.producers());
  if (context_.encoder.record_count() == 0) return;
  if (const Result<> submitted = submit_write(flight, now.wall_ns); !submitted) {
    commits_.note_failure(submitted.error());
    return;
  }
  for (const Share& share : flight.shares) {
    if (share.unchecked_records.empty()) share.append->note_part_encoded();
  }
  if (slot_ == Slot::kWantedBack) return;
  if (auto allocate = segment_.claim_space(commits_.dispatched_bytes())) {
    context_.housekeeper.post(*std::move(allocate));
  }
}

Result<> PartitionWriter::submit_write(Flight& flight, std::int64_t wall_ns) {
  io::Queue& queue = context_.worker.queue();
  // Two writes to one block could land in either order.
  const Packing packing =
      commits_.writes_in_flight() == 0 ? Packing::kShareLastBlock : Packing::kStartNextBlock;
  ActiveSegment::Write write =
      SLUICE_TRY(segment_.place(context_.encoder, queue.buffers(), settings_.codec, packing,
                                wall_ns, commits_.promised()->flushed_offset));
  flight.buffer = write.buffer;
  flight.buffer_position = write.run.position;
  flight.page = std::move(write.run.page);
  flight.tail = segment_.tail();

  // A lone run is flushed by its own write, which saves a round trip. Otherwise runs share a flush.
  const bool durably =
      settings_.durability == Durability::kSync && commits_.flight_count() == 1 && builder_.empty();
  commits_.begin_write(flight);
  queue.submit({.kind = durably ? io::Request::Kind::kWriteDurably : io::Request::Kind::kWrite,
                .file = segment_.file(),
                .position = write.run.position,
                .buffer = std::move(write.buffer),
                .bytes = write.run.blocks,
                .on_done = [self = shared_from_this(), &flight,
                            durably](const io::Result<std::size_t>& result) {
                  self->commits_.end_write(flight, durably, result);
                  // Confirms let their callers append again, and those batches should share a run.
                  self->schedule_pump();
                }});
  return {};
}

void PartitionWriter::flush_if_due() {
  if (commits_.flush_in_flight()) return;
  if (settings_.durability == Durability::kWritten && !flush_interval_passed_ && !must_drain() &&
      commits_.unflushed_bytes() < kMaxUnflushedBytes / 2) {
    if (std::exchange(flush_timer_running_, true)) return;
    context_.worker.post_after(settings_.flush_interval, [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self) return;
      self->flush_timer_running_ = false;
      self->flush_interval_passed_ = true;
      self->pump();
    });
    return;
  }
  flush_interval_passed_ = false;
  context_.worker.queue().submit(
      {.kind = io::Request::Kind::kSync,
       .file = segment_.file(),
       .on_done = [self = shared_from_this(),
                   flush = commits_.begin_flush()](const io::Result<std::size_t>& result) {
         self->commits_.end_flush(flush, result);
         self->schedule_pump();
       }});
}

void PartitionWriter::when_drained() {
  const bool has_work = !builder_.empty() || !settlings_.empty();
  if (slot_ == Slot::kWantedBack && (used_slot_ || !has_work)) {
    hand_over(
        [this] {
          segment_.release();
          return Result<>();
        },
        [this](const Result<>&) { give_back_slot(); });
  } else if (!has_work) {
    if (phase_ == Phase::kClosing) finish_closing();
  } else if (slot_ == Slot::kNone) {
    slot_ = Slot::kRequested;
    context_.file_slots.request(*this);
  } else if (slot_ != Slot::kRequested) {
    begin_preparing();
  }
}

void PartitionWriter::begin_preparing() {
  const std::size_t first_bytes = builder_.first_share_bytes();
  const bool seal = std::ranges::count(settlings_, Settle::kSeal, &Settling::how) > 0;
  clock_stepped_ = false;
  const bool admit = must_admit_stray_keys();
  hand_over(
      [this, first_bytes, seal, admit] { return prepare(first_bytes, seal, admit); },
      [this, admit, settlings = std::exchange(settlings_, {})](const Result<>& result) mutable {
        admitted_stray_keys_ |= admit && result;
        on_prepared(result);
        for (Settling& settling : settlings) settling.on_done(result);
      });
}

void PartitionWriter::hand_over(std::move_only_function<Result<>()> job,
                                std::move_only_function<void(const Result<>&)> on_done) {
  handed_over_ = true;
  context_.housekeeper.post(
      [self = shared_from_this(), job = std::move(job), on_done = std::move(on_done)]() mutable {
        Result<> result = without_exceptions([&] { return job(); });
        io::Worker& worker = self->context_.worker;
        worker.post([self = std::move(self), result = std::move(result),
                     on_done = std::move(on_done)]() mutable {
          self->handed_over_ = false;
          on_done(result);
          self->pump();
        });
      });
}

Result<> PartitionWriter::recover() {
  const std::optional<Promised>& promised = commits_.promised();
  SLUICE_TRY(segment_.recover(promised));
  const std::uint64_t end_offset = segment_.tail().end.offset;
  if (promised && end_offset < promised->tail.end.offset) {
    ++*log_->stream()->losses;
    broken_promise_ = fail(ErrorCode::kIo, "a flush of " + log_->context()->directory() +
                                               " failed, and confirmed records from offset " +
                                               std::to_string(end_offset) + " on were lost")
                          .error();
  }
  commits_.restart(segment_.promised());
  return {};
}

Result<> PartitionWriter::prepare(std::size_t first_bytes, bool seal, bool admit_stray_keys) {
  if (!segment_.is_recovered()) SLUICE_TRY(recover());
  if (admit_stray_keys) {
    log_->set_flag(PartitionState::kKeysRouted, false);
    SLUICE_TRY(log_->publish());
    SLUICE_TRY(log_->stream()->state.sync());
  }
  if (!SLUICE_TRY(segment_.open_for(seal ? limits::kMaxSegmentBytes : first_bytes))) return {};
  commits_.restart(segment_.promised());
  settings_.on_rolled(log_->partition());
  if (first_bytes == 0) return {};
  // Now, or the waiting batches would hold it up, and be held up by it.
  if (auto allocate = segment_.claim_space(commits_.dispatched_bytes())) (*allocate)();
  return {};
}

// The producers hear of it only afterwards, so that by then what failed is gone from the files.
void PartitionWriter::handle_failure() {
  hand_over([this] { return recover(); },
            [this](const Result<>& recovered) {
              commits_.fail_flights();
              on_prepared(recovered);
            });
}

// After a failure here, the next batch to arrive has the partition try again.
void PartitionWriter::on_prepared(const Result<>& result) {
  if (result) return;
  builder_.fail_all(result.error());
  give_back_slot();
}

void PartitionWriter::give_back_slot() {
  if (std::exchange(slot_, Slot::kNone) != Slot::kNone) context_.file_slots.give_back(*this);
}

void PartitionWriter::finish_closing() {
  phase_ = Phase::kClosed;
  if (!commits_.promised()) {
    give_back_slot();
    on_closed_({});
    return;
  }
  hand_over(
      [this]() -> Result<> {
        if (!segment_.is_recovered()) SLUICE_TRY(recover());
        SLUICE_TRY(segment_.close());
        if (broken_promise_) return std::unexpected(*broken_promise_);
        return {};
      },
      [this](const Result<>& result) {
        give_back_slot();
        on_closed_(result);
      });
}

}  // namespace sluice::engine
