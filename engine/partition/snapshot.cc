#include "engine/partition/snapshot.h"

#include <algorithm>
#include <vector>

namespace sluice::engine {
namespace {

std::vector<std::shared_ptr<Segment>> all_but_last(
    const std::shared_ptr<const SegmentContext>& context, std::span<const SegmentName> names) {
  std::vector<std::shared_ptr<Segment>> segments;
  for (std::size_t number = 0; number + 1 < names.size(); ++number) {
    segments.push_back(
        std::make_shared<Segment>(context, names[number], names[number + 1].base_offset));
  }
  return segments;
}

void take_in_names(const SegmentContext& context, std::span<const SegmentName> names,
                   PartitionState& state) {
  for (const SegmentName& name : names) {
    state.revision = std::max(state.revision, name.revision);
    if (name.is_cut) state.flags |= PartitionState::kWasCut;
  }
  if (context.stream->is_compacted) state.flags |= PartitionState::kHasGaps;
}

}  // namespace

Snapshot Snapshot::from_names(const std::shared_ptr<const SegmentContext>& context,
                              std::span<const SegmentName> names, const PartitionState& published) {
  std::vector<std::shared_ptr<Segment>> segments = all_but_last(context, names);
  segments.push_back(std::make_shared<Segment>(context, names.back(), published.confirmed_offset));
  Snapshot snapshot{.state = published, .segments = SegmentList(segments)};
  take_in_names(*context, names, snapshot.state);
  return snapshot;
}

Snapshot Snapshot::assemble(const std::shared_ptr<const SegmentContext>& context,
                            std::span<const SegmentName> names,
                            const std::optional<OpenSegment::Loaded>& last,
                            const std::optional<PartitionState>& published) {
  Snapshot snapshot{.state = published.value_or(PartitionState::lost())};
  PartitionState& state = snapshot.state;
  take_in_names(*context, names, state);
  state.confirmed_offset = state.flushed_offset;
  if (!last) return snapshot;

  std::vector<std::shared_ptr<Segment>> segments = all_but_last(context, names);
  const std::optional<SegmentHeader>& header = last->segment->file().header;
  snapshot.last_index = last->segment->index();
  segments.push_back(std::make_shared<Segment>(context, names.back(), snapshot.last_index, header));
  snapshot.segments = SegmentList(segments);

  if (!published) state.first_offset = names.front().base_offset;
  if (!published && context->stream->is_compacted)
    state.compacted_offset = names.back().base_offset;
  state.confirmed_offset = last->uncommitted.empty()
                               ? last->scan.next_offset()
                               : last->uncommitted.front().runs().front().first_offset;
  state.flushed_offset = last->scan.flushed_offset;
  state.segment_base = names.back().base_offset;
  state.epoch =
      std::max({state.epoch, snapshot.last_index->summary().epoch, header ? header->epoch : 0});
  return snapshot;
}

Snapshot::Stretch Snapshot::stretch_at(std::uint64_t offset) const {
  const std::size_t count = segments.count_through(offset);
  return {count == 0 ? nullptr : segments.all()[count - 1],
          count == segments.size() ? state.confirmed_offset : segments[count].base_offset()};
}

}  // namespace sluice::engine
