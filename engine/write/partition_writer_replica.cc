// What a PartitionWriter does only as a replica.
//
// Runs that are flushed and not committed stay in the CommitQueue, even across a restart, so the
// PartitionLog never hears of one that could be taken back. They lie in the last segment alone,
// since a roll waits until there are none.
#include <algorithm>
#include <utility>

#include "engine/write/partition_writer.h"

namespace sluice::engine {

using RoleKind = ReplicaRole::Kind;

Error PartitionWriter::not_leader() const {
  return io::insist([&] {
    return fail(ErrorCode::kNotLeader,
                log_->context()->directory() + " is not the leading replica; append at the leader")
        .error();
  });
}

void PartitionWriter::attach(ReplicaEvents events) {
  context_.worker.post([self = shared_from_this(), events = std::move(events)]() mutable {
    if (self->phase_ == Phase::kOpen) self->replica_->events = std::move(events);
  });
}

void PartitionWriter::halt(Halt halt) {
  context_.worker.post([self = shared_from_this(), halt = std::move(halt)]() mutable {
    if (self->phase_ != Phase::kOpen) {
      halt.on_done(std::unexpected(self->closed()));
      return;
    }
    self->give_up_role();
    self->replica_->halt = std::move(halt);
    self->pump();
  });
}

void PartitionWriter::take_role(RoleKind kind, std::uint64_t marker_offset,
                                std::uint64_t flushed_offset) {
  context_.worker.post([self = shared_from_this(), kind, marker_offset, flushed_offset] {
    if (self->phase_ != Phase::kOpen) return;
    ReplicaRole& replica = *self->replica_;
    replica.kind = kind;
    replica.marker_offset = marker_offset;
    replica.reported_offset = flushed_offset;
  });
}

void PartitionWriter::commit(std::uint64_t offset) {
  context_.worker.post([self = shared_from_this(), offset] {
    self->replica_->commit_offset = std::max(self->replica_->commit_offset, offset);
    self->pump();
  });
}

void PartitionWriter::append(Parcel parcel) {
  context_.worker.post([self = shared_from_this(), parcel = std::move(parcel)] {
    ReplicaRole& replica = *self->replica_;
    if (replica.kind != RoleKind::kFollower) return;
    const Result<> taken = without_exceptions([&]() -> Result<> {
      const std::optional<ParcelRuns> parsed = parse_parcel(parcel);
      if (!parsed) return self->bad_parcel();
      for (const RunContent& run : parsed->runs) {
        replica.shipped.push_back({parcel.bytes, run, parsed->flags});
        replica.shipped_bytes += run.bytes.size();
      }
      return {};
    });
    if (!taken) self->stop_replica(taken.error());
    self->schedule_pump();
  });
}

std::unexpected<Error> PartitionWriter::bad_parcel() const {
  return fail(ErrorCode::kDamaged,
              "a parcel for " + log_->context()->directory() + " is damaged, or out of place");
}

void PartitionWriter::give_up_role() {
  replica_->kind = RoleKind::kIdle;
  replica_->shipped.clear();
  replica_->shipped_bytes = 0;
  clock_stepped_ = false;
  waiting_shares_ -= builder_.fail_all(not_leader());
  conditions_.forget_keys();
}

// A leader may have shipped what it then failed to write, so it can never go on in that epoch.
void PartitionWriter::stop_replica(const Error& error) {
  const bool was_idle = replica_->kind == RoleKind::kIdle;
  give_up_role();
  if (!was_idle && replica_->events.on_stopped) {
    io::insist([&] { replica_->events.on_stopped(error); });
  }
}

void PartitionWriter::exchange_progress() {
  ReplicaRole& replica = *replica_;
  if (commits_.failure() || !commits_.promised()) return;
  commits_.raise_commit_point(replica.commit_offset);
  const std::uint64_t flushed_offset = commits_.promised()->flushed_offset;
  if (replica.kind == RoleKind::kIdle || flushed_offset <= replica.reported_offset) return;
  replica.reported_offset = flushed_offset;
  if (replica.events.on_flushed) io::insist([&] { replica.events.on_flushed(flushed_offset); });
}

void PartitionWriter::ship(const Flight& flight) const {
  if (!replica_->events.on_run) return;
  const index::RunEntry& run = flight.page.runs().front();
  const ParcelHeader header{.flags = admitted_flags_ & ParcelHeader::kHasStrayKeys};
  const std::size_t content_bytes = flight.page.summary().end.position - run.position;
  std::string bytes;
  bytes.reserve(sizeof header + content_bytes);
  bytes += io::bytes_of(header);
  bytes.append(flight.buffer->data() + (run.position - flight.buffer_position), content_bytes);
  replica_->events.on_run({run.first_offset, run.end_offset(), false,
                           std::make_shared<const std::string>(std::move(bytes))});
}

// Runs of earlier epochs are committed only with the present leader's marker, so a follower that
// has not reached that cannot wait for it, and lets its segment grow.
bool PartitionWriter::can_empty_queue() const {
  if (!replica_ || commits_.flight_count() == 0) return true;
  if (replica_->kind == RoleKind::kIdle || !segment_.is_recovered()) return false;
  const std::uint64_t end_offset = segment_.tail().end.offset;
  return end_offset >= replica_->marker_offset || end_offset <= replica_->commit_offset;
}

bool PartitionWriter::awaits_commit_to_roll() const {
  return replica_ && commits_.flight_count() > 0 && can_empty_queue() &&
         (wants_seal() || (has_waiting_runs() && must_roll()));
}

void PartitionWriter::dispatch_shipped() {
  ReplicaRole& replica = *replica_;
  const std::int64_t time_ns = replica.shipped.front().content.identity.append_time_ns;
  clock_stepped_ = can_empty_queue() && !segment_.suits_copy(log_->stream()->clock.read(), time_ns);
  if (clock_stepped_) return;
  used_slot_ = true;
  Result<> submitted = without_exceptions([&] { return submit_shipped(); });
  if (!submitted) commits_.note_failure(std::move(submitted.error()));
}

// One write takes as many runs as a leader's would hold records.
std::vector<RunContent> PartitionWriter::choose_shipped() const {
  const std::deque<ShippedRun>& shipped = replica_->shipped;
  const std::uint64_t room_bytes =
      std::min<std::uint64_t>(segment_.room_bytes(), kMaxGatheredBytes);
  std::vector<RunContent> runs;
  std::size_t size_bytes = 0;
  for (const ShippedRun& run : shipped) {
    size_bytes += sizeof(Frame) + run.content.bytes.size();
    if (!runs.empty() &&
        (size_bytes > room_bytes || run.flags != shipped.front().flags ||
         run.content.identity.append_time_ns < runs.back().identity.append_time_ns)) {
      break;
    }
    runs.push_back(run.content);
  }
  return runs;
}

Result<> PartitionWriter::submit_shipped() {
  ReplicaRole& replica = *replica_;
  const std::vector<RunContent> runs = choose_shipped();
  const bool durably = commits_.is_all_flushed() && runs.size() == replica.shipped.size();
  const std::optional<ActiveSegment::Copies> copies =
      SLUICE_TRY(segment_.place_copies(runs, context_.indexer, context_.worker.queue().buffers(),
                                       next_packing(), commits_.proven_offset()));
  if (!copies) return bad_parcel();
  for (const RunContent& run : runs) {
    replica.shipped_bytes -= run.bytes.size();
    replica.shipped.pop_front();
  }
  // The first stands for the write. The others cannot overtake it.
  Flight* first = nullptr;
  Flight* last = nullptr;
  for (const index::Page& page : copies->placed.pages) {
    last = &commits_.add_flight(page);
    if (first == nullptr) first = last;
    if (log_->reader_count() > 0) last->buffer = copies->buffer;
    last->buffer_position = copies->placed.position;
  }
  last->tail = segment_.tail();
  submit(*first, copies->buffer, copies->placed.blocks, durably);
  if (slot_ != Slot::kWantedBack) prepare_for_later_runs();
  return {};
}

// Nothing is in flight. True if it has begun something that others must wait for.
bool PartitionWriter::settle_replica() {
  ReplicaRole& replica = *replica_;
  std::optional<Halt>& halt = replica.halt;
  if (halt && !look_ups_.is_idle()) return true;
  if (!segment_.is_recovered()) {
    if (!halt && !has_waiting_runs() && settlings_.empty()) return false;
    recover_replica();
    return true;
  }
  if (!halt) return false;
  if (halt->fails_producers) commits_.abandon_producers(not_leader());
  const std::uint64_t flushed_offset = commits_.promised()->flushed_offset;
  if (const auto cut = std::exchange(halt->cut_offset, std::nullopt);
      cut && *cut < flushed_offset) {
    commits_.forget_from(*cut);
    replica.commit_offset = commits_.confirmed_offset();
    recover_replica();
    return true;
  }
  // What its next leader sends may be other runs.
  replica.commit_offset = commits_.lower_commit_point();
  std::exchange(halt, std::nullopt)
      ->on_done(ReplicaOffsets{commits_.confirmed_offset(), flushed_offset});
  return false;
}

void PartitionWriter::recover_replica() {
  commits_.abandon_producers(not_leader());
  hand_over(
      [this]() -> Result<> {
        SLUICE_TRY(recover(AfterRecovery::kWrite));
        segment_.release();
        return {};
      },
      [this](const Result<>& recovered) {
        give_back_slot();
        on_prepared(recovered);
        if (recovered) return;
        for (Settling& settling : std::exchange(settlings_, {})) {
          settling.on_done(io::sure_copy(recovered));
        }
        if (auto halt = std::exchange(replica_->halt, std::nullopt)) {
          halt->on_done(std::unexpected(io::sure_copy(recovered.error())));
        }
      });
}

}  // namespace sluice::engine
