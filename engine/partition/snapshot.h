#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/partition/segment_list.h"

namespace sluice::engine {

// A partition at one moment: its segments, and how far they may be read. Appends, trims and
// rewrites make new snapshots and leave this one as it is. All that can happen to it is that a file
// is deleted or a trimmed block freed: see PartitionLog::explains.
struct Snapshot {
  // The segment that covers an offset, or null if none does, and where that stretch ends.
  struct Stretch {
    std::shared_ptr<Segment> segment;
    std::uint64_t end_offset = 0;
  };

  // Of the files that were found. `last` is the segment at the end of `names`, if there is any.
  static Snapshot assemble(const std::shared_ptr<const SegmentContext>& context,
                           std::span<const SegmentName> names,
                           const std::optional<OpenSegment::Loaded>& last,
                           const std::optional<PartitionState>& published);
  // Without reading any, so it lacks_last().
  static Snapshot from_names(const std::shared_ptr<const SegmentContext>& context,
                             std::span<const SegmentName> names, const PartitionState& published);

  // If so, only its sealed segments may be opened.
  bool lacks_last() const { return !last_index && !segments.empty(); }
  Stretch stretch_at(std::uint64_t offset) const;
  SegmentList::Segments sealed() const {
    return segments.all().first(segments.empty() ? 0 : segments.size() - 1);
  }

  PartitionState state;
  SegmentList segments;
  // Null before the first append. It may have grown past `state.confirmed_offset` since.
  std::shared_ptr<index::SegmentIndex> last_index;
  // Set if salvage took for the end what may only be a block that it could not read.
  std::shared_ptr<const Error> doubt_of_end;
  bool is_replica = false;
};

}  // namespace sluice::engine
