#include "engine/write/partition_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/directory/files.h"
#include "engine/write/recovery.h"
#include "engine/write/segment_upkeep.h"

namespace sluice::engine {
namespace {

// A run takes whole batches up to this size, or one larger batch.
constexpr std::size_t kMaxGatheredBytes = std::size_t{1152} << 10;
constexpr std::size_t kMaxWritesInFlight = 8;
// Bounds what recovery must check and write again.
constexpr std::uint64_t kMaxUnflushedBytes = std::uint64_t{64} << 20;
constexpr std::uint64_t kMinPreallocationBytes = std::uint64_t{64} << 10;
// Each step has to wait for the writes in flight, and holds up the next.
constexpr std::uint64_t kMaxPreallocationBytes = std::uint64_t{256} << 20;

}  // namespace

PartitionWriter::PartitionWriter(std::shared_ptr<PartitionLog> log, WorkerContext& context,
                                 WriterSettings settings, std::shared_ptr<IdleSync> idle_sync)
    : log_(std::move(log)),
      context_(context),
      settings_(std::move(settings)),
      seed_(chunk_seed(log_->stream()->id, log_->partition())),
      publisher_(std::make_shared<Publisher>(log_, context.housekeeper, std::move(idle_sync))) {}

void PartitionWriter::append(Share share) {
  context_.worker.post([self = shared_from_this(), share = std::move(share)]() mutable {
    if (self->phase_ != Phase::kOpen) {
      share.finish(closed_error(self->log_->stream()->layout.directory()).error());
      return;
    }
    self->pending_bytes_ += share.size_bytes();
    self->pending_.push_back(std::move(share));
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
    confirm_ready_flights();
    // One at a time, so that the device begins on this run while the next is encoded.
    if (may_dispatch()) schedule_pump();
  }
  if (failure_) {
    if (writes_in_flight_ == 0 && !flush_in_flight_) handle_failure();
    return;
  }
  if (head_) flush_if_due();
  if (flights_.empty() && (!head_ || promised_->flushed_offset == written_offset_) &&
      !flush_in_flight_ && !may_dispatch()) {
    when_drained();
  }
}

bool PartitionWriter::may_dispatch() const {
  if (pending_.empty() || failure_ || !head_ || !head_->file || must_drain()) return false;
  if (dispatched_bytes_ - dispatched_bytes_at_flush_ >= kMaxUnflushedBytes) return false;
  return flights_.empty() || (pending_bytes_ >= settings_.pipelined_run_bytes &&
                              writes_in_flight_ < kMaxWritesInFlight);
}

// A segment takes its first run whatever the size, and its producer marks do not count.
bool PartitionWriter::segment_is_too_full_for(std::size_t size_bytes) const {
  if (!head_->segment) return false;
  const index::Boundary start = head_->segment->start();
  const index::Boundary end = head_->tail.end;
  return end.offset > start.offset && end.position - start.position + size_bytes > segment_bytes_;
}

void PartitionWriter::dispatch_run() {
  used_slot_ = true;
  Flight& flight = flights_.emplace_back();
  flight.page.reset(head_->tail.end);
  gather(flight);
  if (context_.encoder.record_count() == 0) return;
  if (const Result<> encoded = encode(flight); !encoded) {
    failure_ = encoded.error();
    return;
  }
  submit_write(flight);
  for (const Share& share : flight.shares) share.append->note_part_encoded();
  ask_for_space();
}

void PartitionWriter::gather(Flight& flight) {
  const std::uint64_t used_bytes = head_->tail.end.position - head_->segment->start().position;
  const std::uint64_t segment_bytes = segment_bytes_;
  const std::uint64_t room_bytes = std::min<std::uint64_t>(
      kMaxGatheredBytes, segment_bytes - std::min(segment_bytes, used_bytes));
  context_.encoder.clear();
  context_.marks_scratch.clear();
  std::size_t gathered_bytes = 0;
  do {
    gathered_bytes += pending_.front().size_bytes();
    add_records(flight.shares.emplace_back(std::move(pending_.front())));
    pending_.pop_front();
  } while (!pending_.empty() && gathered_bytes + pending_.front().size_bytes() <= room_bytes);
  pending_bytes_ -= gathered_bytes;
}

void PartitionWriter::add_records(Share& share) {
  const ProducerCore& producer = share.append->producer();
  share.refusal = producer.why_stopped();
  if (share.refusal) return;
  const BatchData& batch = share.append->batch();
  RunEncoder& encoder = context_.encoder;
  PartitionReceipt& receipt = share.append->receipt(share.part);
  const std::uint32_t records_before = encoder.record_count();
  const auto store = [&](std::uint32_t record) {
    encoder.add(batch.stored(record), encoder.record_count(), batch.first_tag(record));
    share.body_bytes += batch.body_bytes(record);
    share.untagged_records += batch.first_tag(record) == filter::TagHash{} ? 1 : 0;
  };

  std::optional<Mark> mark;
  if (producer.name.empty()) {
    share.for_each_record(store);
  } else {
    const auto known = head_->producers.find(producer.name);
    if (known != head_->producers.end()) {
      mark = known->second;
    } else if (head_->producers.size() >= limits::kMaxProducerNames) {
      share.refusal = over_limit("the count of a partition's producer names",
                                 head_->producers.size() + 1, limits::kMaxProducerNames)
                          .error();
      return;
    }
    std::optional<std::uint32_t> last_stored;
    share.for_each_record([&](std::uint32_t record) {
      const BatchData::Directions directions = batch.directions(record);
      const bool joins_last = directions.shares_id && last_stored == record - 1;
      if (mark && *directions.publishing_id <= mark->publishing_id && !joins_last) {
        receipt.duplicates.push_back(*directions.publishing_id);
        return;
      }
      mark = {*directions.publishing_id, directions.token};
      last_stored = record;
      store(record);
    });
  }
  receipt.first_offset = head_->tail.end.offset + records_before;
  receipt.stored = encoder.record_count() - records_before;
  if (mark && receipt.stored > 0) {
    head_->producers.insert_or_assign(producer.name, *mark);
    encode_mark(producer.name, *mark, context_.marks_scratch);
  }
}

Result<> PartitionWriter::encode(Flight& flight) {
  const Tail& tail = head_->tail;
  const std::size_t alignment = head_->file->alignment_bytes();
  // Two writes to one block could land in either order, so a run shares the last one's block only
  // when that is no longer being written.
  const bool packed = writes_in_flight_ == 0;
  const std::string_view kept = packed ? std::string_view(tail.block) : std::string_view();
  const std::uint64_t position =
      packed ? tail.end.position : io::align_up(tail.end.position, alignment);
  flight.buffer_position = position - kept.size();
  flight.buffer = SLUICE_TRY(context_.worker.queue().buffers().acquire(io::align_up(
      kept.size() + context_.encoder.lay_out(context_.marks_scratch, settings_.codec), alignment)));

  head_->append_time_ns =
      std::max(head_->append_time_ns, log_->stream()->runtime.now().time_since_epoch().count());
  flight.page = context_.encoder.write({.seed = seed_,
                                        .generation = head_->segment->generation,
                                        .after = tail.end,
                                        .position = position,
                                        .offset_count = context_.encoder.record_count(),
                                        .epoch = head_->epoch,
                                        .append_time_ns = head_->append_time_ns,
                                        .flushed_offset = promised_->flushed_offset},
                                       io::store_bytes(flight.buffer->data(), kept));
  const index::Boundary end = flight.page.summary().end;
  const std::uint64_t last_block = io::align_down(end.position, alignment);
  flight.tail = {end, std::string(flight.buffer->data() + (last_block - flight.buffer_position),
                                  end.position - last_block)};
  head_->tail = *flight.tail;
  return {};
}

void PartitionWriter::submit_write(Flight& flight) {
  const std::size_t used_bytes = head_->tail.end.position - flight.buffer_position;
  const std::span<char> bytes =
      flight.buffer->bytes().first(io::align_up(used_bytes, head_->file->alignment_bytes()));
  std::ranges::fill(bytes.subspan(used_bytes), '\0');
  dispatched_bytes_ += flight.page.summary().end.position - flight.page.start().position;

  // A lone run is flushed by its own write, which saves a round trip. Otherwise runs share a flush.
  const bool durably =
      settings_.durability == Durability::kSync && flights_.size() == 1 && pending_.empty();
  flight.written = false;
  flight.encoded_at = Flight::Clock::now();
  ++writes_in_flight_;
  context_.worker.queue().submit(
      {.kind = durably ? io::Request::Kind::kWriteDurably : io::Request::Kind::kWrite,
       .file = head_->file,
       .position = flight.buffer_position,
       .buffer = flight.buffer,
       .bytes = bytes,
       .on_done = [self = shared_from_this(), &flight,
                   durably](const io::Result<std::size_t>& result) {
         self->on_written(flight, durably, result);
       }});
}

void PartitionWriter::on_written(Flight& flight, bool durably,
                                 const io::Result<std::size_t>& result) {
  --writes_in_flight_;
  if (!result && !failure_) failure_ = as_error(result.error());
  if (!failure_) {
    flight.written = true;
    flight.written_at = Flight::Clock::now();
    // The next run then finds it still in the CPU's cache.
    if (log_->reader_count() == 0) flight.buffer.reset();
    if (durably) {
      promised_->flushed_offset = flight.end_offset();
      dispatched_bytes_at_flush_ = dispatched_bytes_;
    }
    confirm_ready_flights();
  }
  // Confirms let their callers append again, and those batches should share the next run.
  schedule_pump();
}

// Writes that extend a file take turns in the kernel, so its size is set ahead of them, in steps
// that grow with what this partition has been given.
std::optional<io::ByteRange> PartitionWriter::claim_space() {
  const std::uint64_t step_bytes = std::min(2 * dispatched_bytes_, kMaxPreallocationBytes);
  const std::uint64_t end = head_->tail.end.position;
  if (step_bytes < kMinPreallocationBytes || end + step_bytes / 2 < head_->allocated_bytes)
    return {};
  const std::size_t alignment = head_->file->alignment_bytes();
  // From the end of the data, since the last step may have got less than it asked for.
  const std::uint64_t from = io::align_up(end, alignment);
  const std::uint64_t to = io::align_up(
      std::min(from + step_bytes, head_->segment->start().position + segment_bytes_), alignment);
  if (to <= std::max(from, head_->allocated_bytes)) return {};
  head_->allocated_bytes = to;
  return io::ByteRange{from, to - from};
}

void PartitionWriter::ask_for_space() {
  if (slot_ == Slot::kWantedBack) return;
  const std::optional<io::ByteRange> range = claim_space();
  if (!range) return;
  context_.housekeeper.post(
      [&disk = log_->stream()->disk, file = head_->file, range = *range,
       sharers = settings_.partition_count] { preallocate(disk, *file, range, sharers); });
}

bool PartitionWriter::must_drain() const {
  if (!settlings_.empty()) return true;
  if (pending_.empty()) return slot_ == Slot::kWantedBack || phase_ == Phase::kClosing;
  return segment_is_too_full_for(pending_.front().size_bytes()) ||
         (slot_ == Slot::kWantedBack && used_slot_);
}

void PartitionWriter::flush_if_due() {
  if (flush_in_flight_ || written_offset_ <= promised_->flushed_offset) return;
  if (settings_.durability == Durability::kWritten && !flush_interval_passed_ && !must_drain() &&
      dispatched_bytes_ - dispatched_bytes_at_flush_ < kMaxUnflushedBytes / 2) {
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
  flush_in_flight_ = true;
  context_.worker.queue().submit(
      {.kind = io::Request::Kind::kSync,
       .file = head_->file,
       .on_done = [self = shared_from_this(), offset = written_offset_,
                   bytes = dispatched_bytes_](const io::Result<std::size_t>& result) {
         self->dispatched_bytes_at_flush_ = bytes;
         self->on_flushed(offset, result);
       }});
}

void PartitionWriter::on_flushed(std::uint64_t offset, const io::Result<std::size_t>& result) {
  flush_in_flight_ = false;
  if (!result && !failure_) failure_ = as_error(result.error());
  if (!failure_) {
    promised_->flushed_offset = offset;
    confirm_ready_flights();
  }
  schedule_pump();
}

void PartitionWriter::confirm_ready_flights() {
  if (failure_) return;
  std::size_t ready = 0;
  for (Flight& flight : flights_) {
    if (!flight.written) break;
    written_offset_ = flight.end_offset();
    if (settings_.durability == Durability::kSync && written_offset_ > promised_->flushed_offset) {
      continue;
    }
    ++ready;
    if (!flight.tail) continue;
    promised_->tail = *std::move(flight.tail);
    CachedWrite cached;
    if (flight.buffer) {
      cached = {flight.buffer, flight.buffer_position};
      context_.cache.keep(flight.buffer);
    }
    log_->confirm({std::move(flight.page), std::move(cached)});
  }
  // Readers first: whoever is told of a confirm must be able to read the record.
  if (log_->set_flushed(promised_->flushed_offset) || ready > 0) publisher_->poke();
  for (std::size_t left = ready; left > 0; --left, flights_.pop_front()) {
    flights_.front().confirm(log_->counters());
  }
  if (ready > 0) log_->waiters().wake_all();
}

void PartitionWriter::when_drained() {
  const bool has_work = !pending_.empty() || !settlings_.empty();
  if (slot_ == Slot::kWantedBack && (used_slot_ || !has_work)) {
    hand_over(
        [this] {
          if (head_) release_segment(*head_);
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
  const std::size_t first_bytes = pending_.empty() ? 0 : pending_.front().size_bytes();
  const bool seal = std::ranges::count(settlings_, Settle::kSeal, &Settling::how) > 0;
  hand_over([this, first_bytes, seal] { return prepare(first_bytes, seal); },
            [this, settlings = std::exchange(settlings_, {})](const Result<>& result) mutable {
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
  drop_head();
  head_ = SLUICE_TRY(recover_partition(*log_, promised_, AfterRecovery::kWrite));
  if (promised_ && head_->tail.end.offset < promised_->tail.end.offset) {
    ++*log_->stream()->losses;
    broken_promise_ =
        fail(ErrorCode::kIo, "a flush of " + log_->stream()->layout.partition(log_->partition()) +
                                 " failed, and confirmed records from offset " +
                                 std::to_string(head_->tail.end.offset) + " on were lost")
            .error();
  }
  restart_from_head();
  return {};
}

Result<> PartitionWriter::prepare(std::size_t first_bytes, bool seal) {
  if (!head_) SLUICE_TRY(recover());
  const auto open_segment = [&]() -> Result<> {
    if (!head_->segment || segment_is_too_full_for(seal ? limits::kMaxSegmentBytes : first_bytes)) {
      SLUICE_TRY(roll_segment(*log_, *head_));
      restart_from_head();
      settings_.on_rolled(log_->partition());
      // Now, or the waiting batches would hold it up, and be held up by it.
      if (const auto range = first_bytes > 0 ? claim_space() : std::nullopt) {
        preallocate(log_->stream()->disk, *head_->file, *range, settings_.partition_count);
      }
    } else if (!head_->file) {
      head_->file = SLUICE_TRY(open_segment_for_writing(*log_->stream(), log_->partition(),
                                                        head_->segment->base_offset));
    }
    return {};
  };
  Result<> opened = without_exceptions(open_segment);
  if (!opened) drop_head();
  return opened;
}

void PartitionWriter::drop_head() {
  if (head_) unlock_and_drop(head_->file);
  head_.reset();
}

void PartitionWriter::restart_from_head() {
  written_offset_ = head_->tail.end.offset;
  promised_ = {head_->segment ? std::optional(head_->segment->base_offset) : std::nullopt,
               head_->tail, written_offset_};
}

// The producers hear of it only afterwards, so that by then what failed is gone from the files.
void PartitionWriter::handle_failure() {
  hand_over([this] { return recover(); },
            [this](const Result<>& recovered) {
              const std::optional<Error> failure = std::exchange(failure_, std::nullopt);
              dispatched_bytes_at_flush_ = dispatched_bytes_;
              for (; !flights_.empty(); flights_.pop_front()) {
                for (const Share& share : flights_.front().shares) share.finish(failure);
              }
              on_prepared(recovered);
            });
}

// After a failure here, the next batch to arrive has the partition try again.
void PartitionWriter::on_prepared(const Result<>& result) {
  if (result) return;
  for (; !pending_.empty(); pending_.pop_front()) pending_.front().finish(result.error());
  pending_bytes_ = 0;
  give_back_slot();
}

void PartitionWriter::give_back_slot() {
  if (std::exchange(slot_, Slot::kNone) != Slot::kNone) context_.file_slots.give_back(*this);
}

void PartitionWriter::finish_closing() {
  phase_ = Phase::kClosed;
  if (!promised_) {
    give_back_slot();
    on_closed_({});
    return;
  }
  hand_over(
      [this]() -> Result<> {
        if (!head_) SLUICE_TRY(recover());
        SLUICE_TRY(close_partition(*log_, *head_));
        if (broken_promise_) return std::unexpected(*broken_promise_);
        return {};
      },
      [this](const Result<>& result) {
        give_back_slot();
        on_closed_(result);
      });
}

}  // namespace sluice::engine
