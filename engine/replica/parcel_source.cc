#include "engine/replica/parcel_source.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/format/parcel_format.h"

namespace sluice::engine {
namespace {

std::uint32_t flags_of(const PartitionState& state, std::uint64_t offset) {
  return (state.has(PartitionState::kKeysRouted) ? 0 : ParcelHeader::kHasStrayKeys) |
         (state.has(PartitionState::kHasGaps) ? ParcelHeader::kHasGaps : 0) |
         (offset < state.deletions_end_offset ? ParcelHeader::kHasDroppedTombstones : 0);
}

// Gathers runs of one segment, up to the first that cannot be read.
class ParcelPacker {
 public:
  ParcelPacker(const SegmentFile& segment, std::uint64_t file_bytes, OffsetRange offsets,
               std::size_t max_bytes, ParcelHeader header)
      : segment_(segment),
        window_(*segment.file, file_bytes, BadBlocks::kReadAsZeros),
        left_(offsets),
        max_bytes_(max_bytes),
        bytes_(io::bytes_of(header)) {}

  bool is_done() const { return is_done_ || left_.first >= left_.next; }
  std::uint64_t end_offset() const { return left_.first; }
  std::string take_bytes() { return std::move(bytes_); }

  Result<> add(const index::RunEntry& entry) {
    if (is_done() || entry.end_offset() <= left_.first) return {};
    is_done_ = true;
    if (entry.first_offset > left_.first) return {};
    const auto first = peek_chunk(SLUICE_TRY(window_.view(entry.position, sizeof(ChunkHeader))));
    if (!first || first->run.first_offset != entry.first_offset) return {};
    if (bytes_.size() > sizeof(ParcelHeader) &&
        bytes_.size() + first->run.content_bytes > max_bytes_) {
      return {};
    }
    const auto run = peek_run(SLUICE_TRY(window_.view(entry.position, first->run.content_bytes)));
    if (!run || !is_intact(*run, segment_.seed)) return {};
    const OffsetRange part{left_.first, std::min(left_.next, run->identity.end_offset())};
    if (part == OffsetRange{entry.first_offset, run->identity.end_offset()}) {
      bytes_ += run->bytes;
    } else if (!append_part_of_run(*run, part, segment_.seed, bytes_)) {
      return {};
    }
    left_.first = part.next;
    is_done_ = false;
    return {};
  }

 private:
  const SegmentFile& segment_;
  FileWindow window_;
  OffsetRange left_;
  const std::size_t max_bytes_;
  std::string bytes_;
  bool is_done_ = false;
};

// No index has them, so they are found by their frames.
Result<> pack_uncommitted(OpenSegment& segment, index::Boundary from, std::uint64_t end_offset,
                          ParcelPacker& packer) {
  bool has_enough = false;
  const auto take = [&](const index::Page& run) -> Result<> {
    SLUICE_TRY(packer.add(run.runs().front()));
    has_enough = packer.is_done();
    return has_enough ? std::unexpected(Error{ErrorCode::kClosed}) : Result<>();
  };
  const auto scan = scan_segment(segment.file(), from, {.end_offset = end_offset}, take);
  return scan || has_enough ? Result<>() : std::unexpected(scan.error());
}

}  // namespace

Result<Parcel> read_parcel(PartitionLog& log, const Snapshot& snapshot, OffsetRange offsets,
                           std::size_t max_bytes) {
  const auto unreadable = [&](ErrorCode code, const char* why) {
    return fail(code, "offset " + std::to_string(offsets.first) + " of " +
                          log.context()->directory() + " is " + why);
  };
  if (offsets.first < snapshot.state.first_offset) return unreadable(ErrorCode::kNotFound, "gone");
  const Snapshot::Stretch stretch = snapshot.stretch_at(offsets.first);
  if (!stretch.segment) return unreadable(ErrorCode::kDamaged, "in a segment that is missing");
  const bool is_last = stretch.segment.get() == &snapshot.segments.last();
  if (!is_last) offsets.next = std::min(offsets.next, stretch.end_offset);

  const auto open = SLUICE_TRY(stretch.segment->open());
  ParcelPacker packer(open->file(), SLUICE_TRY(open->file().file->size_bytes()), offsets, max_bytes,
                      {.flags = flags_of(snapshot.state, offsets.first)});
  const index::Boundary indexed_end = open->index()->end();
  SLUICE_TRY(open->for_each_run(
      offsets.first, std::min(offsets.next, indexed_end.offset),
      [&](const index::SegmentIndex::Found&) { return !packer.is_done(); },
      [&](const index::RunEntry& run, std::span<const index::ChunkEntry>) {
        return packer.add(run);
      }));
  if (is_last && !packer.is_done()) {
    SLUICE_TRY(pack_uncommitted(*open, indexed_end, offsets.next, packer));
  }
  if (packer.end_offset() == offsets.first) return unreadable(ErrorCode::kDamaged, "damaged");
  return Parcel{offsets.first, packer.end_offset(), false,
                std::make_shared<const std::string>(packer.take_bytes())};
}

Result<Parcel> ParcelSource::read(OffsetRange offsets, std::size_t max_bytes) {
  if (offsets.first >= offsets.next) {
    return fail(ErrorCode::kInvalidArgument, "a parcel needs at least one offset");
  }
  while (true) {
    const Snapshot used = SLUICE_TRY(log_->snapshot());
    if (auto base = SLUICE_TRY(make_base(used.state, offsets.first))) return *std::move(base);
    Result<Parcel> parcel = read_parcel(*log_, used, offsets, max_bytes);
    if (parcel) return parcel;
    const PartitionState now = SLUICE_TRY(log_->state());
    if (now.same_history(used.state) && now.segment_base == used.state.segment_base) {
      if (parcel.error().code == ErrorCode::kDamaged) log_->set_damaged_offset(offsets.first);
      return parcel;
    }
  }
}

// A receiver that is behind a dropped tombstone may hold the value that it deleted.
Result<std::optional<Parcel>> ParcelSource::make_base(const PartitionState& state,
                                                      std::uint64_t offset) {
  const auto committed = [&](std::uint64_t bound) {
    return std::min(bound, state.confirmed_offset);
  };
  const bool restarts =
      offset < state.first_offset ||
      (offset < committed(state.deletions_end_offset) && deletions_epoch_ != state.deletions_epoch);
  const std::uint64_t lacks_ids_below =
      committed(std::max(state.compacted_offset, state.listed_ids_offset));
  if (!restarts && std::max(offset, marks_end_offset_) >= lacks_ids_below) return std::nullopt;

  const ParcelBase base{restarts ? std::optional(state.first_offset) : std::nullopt,
                        committed(state.deletions_end_offset), committed(state.compacted_offset),
                        committed(state.listed_ids_offset),
                        encode_marks(SLUICE_TRY(log_->producers()))};
  Parcel parcel{offset, base.restart_offset.value_or(offset), true,
                std::make_shared<const std::string>(encode_base(base))};
  marks_end_offset_ = state.confirmed_offset;
  // While tombstones are going, it is not yet known which this state has.
  if (restarts && state.deletions_epoch <= state.epoch) deletions_epoch_ = state.deletions_epoch;
  return parcel;
}

}  // namespace sluice::engine
