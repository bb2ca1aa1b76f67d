#include "engine/replica/segment_mender.h"

#include <algorithm>
#include <utility>

#include "engine/format/parcel_format.h"
#include "engine/maintain/retention.h"
#include "engine/replica/parcel_source.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kMendStepBytes = std::size_t{1} << 20;

}  // namespace

Result<std::unique_ptr<SegmentMender>> SegmentMender::start(std::shared_ptr<OpenStream> stream,
                                                            std::uint32_t partition,
                                                            std::uint64_t damaged_offset) {
  std::unique_ptr<SegmentMender> mender(new SegmentMender(std::move(stream), partition));
  PartitionLog& log = mender->log_;
  const Snapshot snapshot = SLUICE_TRY(log.snapshot());
  const PartitionState& state = snapshot.state;
  const Snapshot::Stretch stretch = snapshot.stretch_at(damaged_offset);
  if (stretch.end_offset <= state.first_offset || damaged_offset >= state.confirmed_offset) {
    return mender;
  }
  if (!stretch.segment) return mender->needs_whole_copy("its first segment is missing");
  if (stretch.segment->base_offset() >= state.segment_base) {
    mender->stream_->writer->partition(partition).settle(PartitionWriter::Settle::kSeal,
                                                         [](const Result<>&) {});
    return fail(ErrorCode::kUnavailable, stretch.segment->path() + " is being sealed; try again");
  }
  mender->segment_ = stretch.segment;
  mender->left_ = {std::max(stretch.segment->base_offset(), state.first_offset),
                   stretch.end_offset};
  mender->builder_ = SLUICE_TRY(SegmentBuilder::start_mending(log, stretch.segment->base_offset()));
  return mender;
}

std::unexpected<Error> SegmentMender::needs_whole_copy(const char* why) const {
  return fail(ErrorCode::kUnsupported,
              log_.context()->directory() + " must be copied anew, since " + why);
}

bool SegmentMender::is_unchanged(const Snapshot& snapshot) const {
  const Snapshot::Stretch stretch = snapshot.stretch_at(segment_->base_offset());
  return stretch.segment && stretch.segment->name() == segment_->name() &&
         stretch.end_offset == left_.next;
}

Result<std::optional<OffsetRange>> SegmentMender::advance() {
  while (builder_ && left_.first < left_.next) {
    const Snapshot snapshot = SLUICE_TRY(log_.snapshot());
    left_.first = std::clamp(snapshot.state.first_offset, left_.first, left_.next);
    if (!is_unchanged(snapshot) || left_.first == left_.next) break;
    Result<Parcel> own = read_parcel(log_, snapshot, left_, kMendStepBytes);
    if (!own && (own.error().code == ErrorCode::kDamaged || own.error().code == ErrorCode::kIo ||
                 own.error().code == ErrorCode::kNotFound)) {
      return left_;
    }
    const Parcel parcel = SLUICE_TRY(std::move(own));
    SLUICE_TRY(add(parcel, /*is_own=*/true));
  }
  if (has_taken_any_ && left_.first == left_.next) {
    SLUICE_TRY(stream_->writer->caretaker().try_between_rewrites(log_.partition(),
                                                                 [this] { return finish(); }));
  }
  builder_.reset();
  log_.set_damaged_offset(std::nullopt);
  return std::nullopt;
}

Result<> SegmentMender::take(const Parcel& parcel) {
  if (!builder_) return fail(ErrorCode::kInvalidArgument, "the segment needs no more parcels");
  return add(parcel, /*is_own=*/false);
}

Result<> SegmentMender::trim(std::uint64_t others_first_offset) {
  return stream_->writer->caretaker().try_between_rewrites(log_.partition(), [&] {
    return trim_partition(log_, std::min(others_first_offset, left_.next));
  });
}

Result<> SegmentMender::add(const Parcel& parcel, bool is_own) {
  const std::optional<ParcelRuns> parsed = parse_parcel(parcel);
  const auto refuse = [&] {
    return fail(ErrorCode::kDamaged,
                "a parcel for " + segment_->path() + " is damaged, or out of place");
  };
  if (!parsed || parcel.first_offset != left_.first || parcel.end_offset > left_.next) {
    return refuse();
  }
  if (!is_own && ((parsed->flags & ParcelHeader::kHasDroppedTombstones) != 0 ||
                  left_.first < SLUICE_TRY(log_.state()).deletions_end_offset)) {
    return needs_whole_copy("compaction has dropped tombstones");
  }
  if (!SLUICE_TRY(builder_->add_runs(parsed->runs))) return refuse();
  has_taken_any_ |= !is_own;
  has_gaps_ |= !is_own && (parsed->flags & ParcelHeader::kHasGaps) != 0;
  left_.first = parcel.end_offset;
  return {};
}

Result<> SegmentMender::finish() {
  const Snapshot snapshot = SLUICE_TRY(log_.snapshot());
  if (!is_unchanged(snapshot)) return {};
  const bool is_compacted = log_.stream()->is_compacted;
  if (is_compacted) {
    // The other replica may still have records that were superseded here.
    const std::scoped_lock lock(log_.structure_mutex());
    log_.note_not_rewritten_from(segment_->base_offset());
  }
  const Dropped dropped{.superseded_before = is_compacted ? left_.next : 0,
                        .has_erased = has_gaps_};
  if (SLUICE_TRY(builder_->swap_in(left_.next, dropped))) {
    log_.counters().damaged_records = 0;
    log_.stream()->notices.add(segment_->path() + " was damaged, and is mended from a replica");
  }
  return {};
}

}  // namespace sluice::engine
