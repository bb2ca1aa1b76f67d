#include "engine/replica/local_replica.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/directory/files.h"
#include "engine/maintain/segment_builder.h"
#include "engine/replica/markers.h"
#include "engine/stream/wait_for_all.h"

namespace sluice::engine {

Result<ReplicaState> LocalReplica::halt(Halt how) {
  losses_at_start_.reset();
  ReplicaOffsets offsets;
  SLUICE_TRY(wait_for_all(stream_->core->runtime(), 1, [&](std::size_t /*each*/, auto on_done) {
    how.on_done = [&offsets, on_done](Result<ReplicaOffsets> halted) {
      offsets = halted.value_or(ReplicaOffsets());
      on_done(halted ? Result<>() : std::unexpected(std::move(halted.error())));
    };
    writer().halt(std::move(how));
  }));
  return state_at(offsets);
}

Result<ReplicaState> LocalReplica::state_at(ReplicaOffsets offsets) const {
  const ReplicaFile::Contents stored = SLUICE_TRY(file().read());
  return ReplicaState{.owner = stored.owner,
                      .promised_epoch = stored.promised_epoch,
                      .markers = markers_reached(stored.markers, offsets.flushed),
                      .committed_offset = offsets.committed,
                      .flushed_offset = offsets.flushed,
                      .is_whole = stored.is_whole,
                      .has_cut_torn_tail = file().has_cut_torn_tail()};
}

Result<> LocalReplica::check_not_promised_beyond(std::uint32_t epoch) const {
  const std::uint32_t promised_epoch = SLUICE_TRY(file().read()).promised_epoch;
  if (promised_epoch <= epoch) return {};
  return fail(ErrorCode::kConflict, log()->context()->directory() + " has promised epoch " +
                                        std::to_string(promised_epoch) + ", which is after " +
                                        std::to_string(epoch));
}

Result<ReplicaState> LocalReplica::take_role(ReplicaRole::Kind kind, const ReplicaState& halted) {
  const std::uint64_t marker_offset = SLUICE_TRY(file().read()).markers.back().offset;
  ReplicaState state = SLUICE_TRY(state_at({halted.committed_offset, halted.flushed_offset}));
  losses_at_start_ = file().losses();
  stream_->writer->caretaker().note_use();
  writer().take_role(kind, marker_offset, halted.flushed_offset);
  return state;
}

Result<ReplicaState> LocalReplica::promise(std::uint32_t epoch) {
  SLUICE_TRY(check_not_promised_beyond(epoch));
  ReplicaState state = SLUICE_TRY(halt({}));
  SLUICE_TRY(file().update([&](auto& stored) { stored.promised_epoch = epoch; }));
  state.promised_epoch = epoch;
  return state;
}

Result<ReplicaState> LocalReplica::lead(std::uint32_t epoch) {
  SLUICE_TRY(check_not_promised_beyond(epoch));
  if (SLUICE_TRY(file().read()).markers.back().epoch >= epoch) {
    return fail(ErrorCode::kConflict, "epoch " + std::to_string(epoch) + " of " +
                                          log()->context()->directory() + " has had its leader");
  }
  const ReplicaState halted = SLUICE_TRY(halt({}));
  SLUICE_TRY(file().update([&](auto& stored) {
    stored.promised_epoch = epoch;
    stored.markers = with_new_marker(halted, epoch);
  }));
  file().has_cut_torn_tail() = false;
  return take_role(ReplicaRole::Kind::kLeader, halted);
}

Result<ReplicaState> LocalReplica::follow(std::span<const LogPoint> leaders_markers) {
  if (!are_in_order(leaders_markers)) {
    return fail(ErrorCode::kInvalidArgument, "a leader's markers must be given, and in order");
  }
  const std::uint32_t epoch = leaders_markers.back().epoch;
  SLUICE_TRY(check_not_promised_beyond(epoch));
  ReplicaState halted = SLUICE_TRY(halt({}));
  const std::uint64_t cut_offset = agreed_offset(halted, leaders_markers);
  if (cut_offset >= halted.committed_offset && cut_offset < halted.flushed_offset) {
    halted = SLUICE_TRY(halt({.cut_offset = cut_offset}));
  }
  if (halted.flushed_offset > cut_offset) {
    return fail(ErrorCode::kDamaged, log()->context()->directory() +
                                         " has committed records from offset " +
                                         std::to_string(cut_offset) + " on that its leader lacks");
  }
  SLUICE_TRY(file().update([&](auto& stored) {
    stored.promised_epoch = epoch;
    stored.markers.assign(leaders_markers.begin(), leaders_markers.end());
  }));
  return take_role(ReplicaRole::Kind::kFollower, halted);
}

// Its log is behind the leader's commit point, so all of it is committed, and a majority has it
// without this replica. That is why it stays whole, whatever it gives up.
Result<ReplicaState> LocalReplica::install(const Parcel& parcel) {
  const std::optional<ParcelBase> base =
      parcel.is_base && parcel.bytes ? parse_base(*parcel.bytes) : std::nullopt;
  const bool follows = losses_at_start_ == file().losses();
  const ReplicaState before = SLUICE_TRY(halt({}));
  if (!base || !follows || before.flushed_offset != parcel.first_offset) {
    return fail(ErrorCode::kDamaged,
                "a base for " + log()->context()->directory() + " is damaged, or out of place");
  }
  writer().commit(before.flushed_offset);
  SLUICE_TRY(halt({}));
  Caretaker& caretaker = stream_->writer->caretaker();
  if (!base->restart_offset) SLUICE_TRY(caretaker.seal_unless_empty({&partition_, 1}));
  SLUICE_TRY(caretaker.try_while_paused(partition_, [&] { return take_in_base(*base); }));
  const ReplicaState after = SLUICE_TRY(halt({}));
  return take_role(ReplicaRole::Kind::kFollower, after);
}

Result<> LocalReplica::take_in_base(const ParcelBase& base) const {
  PartitionLog& log = *this->log();
  const std::uint64_t offset = base.restart_offset ? 0 : SLUICE_TRY(log.state()).confirmed_offset;
  ProducerTable producers;
  apply_marks(base.marks, offset, producers);
  SLUICE_TRY(begin_segment_at(offset, std::move(producers)));
  const std::scoped_lock lock(log.structure_mutex());
  log.inherit_gaps(base);
  if (base.restart_offset) log.skip_to(*base.restart_offset);
  SLUICE_TRY(log.publish());
  return log.stream()->state.sync();
}

Result<> LocalReplica::begin_segment_at(std::uint64_t offset, ProducerTable producers) const {
  const SegmentContext& context = *log()->context();
  SLUICE_TRY(make_directories(context.stream->disk, context.directory()));
  const auto builder =
      SLUICE_TRY(SegmentBuilder::start(*log(), offset, Codec::kNone, std::move(producers)));
  SLUICE_TRY(builder->cut_in(offset));
  if (offset == 0) log()->set_damaged_offset(std::nullopt);
  return {};
}

Result<ReplicaState> LocalReplica::enroll(std::uint64_t owner, std::uint32_t epoch, bool is_whole) {
  const ReplicaState halted = SLUICE_TRY(halt({}));
  SLUICE_TRY(file().update([&](auto& stored) {
    stored.owner = owner;
    stored.promised_epoch = std::max(stored.promised_epoch, epoch);
    stored.is_whole = is_whole;
  }));
  return state_at({halted.committed_offset, halted.flushed_offset});
}

Result<> LocalReplica::mark_whole() {
  bool has_lost_more = false;
  SLUICE_TRY(file().update([&](auto& stored) {
    has_lost_more = losses_at_start_ != file().losses();
    if (has_lost_more) return;
    stored.is_whole = true;
    file().has_cut_torn_tail() = false;
  }));
  if (!has_lost_more) return {};
  return fail(ErrorCode::kConflict, log()->context()->directory() + " has stopped meanwhile");
}

Result<ReplicaState> LocalReplica::clear() {
  const ReplicaState before = SLUICE_TRY(halt({}));
  SLUICE_TRY(file().note_loss());
  SLUICE_TRY(halt({.cut_offset = before.committed_offset}));
  if (!SLUICE_TRY(log()->snapshot()).segments.empty()) {
    SLUICE_TRY(stream_->writer->caretaker().try_while_paused(
        partition_, [&] { return begin_segment_at(0, {}); }));
  }
  SLUICE_TRY(file().update([](auto& stored) { stored.markers = {LogPoint{}}; }));
  return halt({});
}

}  // namespace sluice::engine
