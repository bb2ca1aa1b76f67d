#include "engine/maintain/archive_policy.h"

#include <algorithm>
#include <ranges>

#include "engine/format/config_format.h"

namespace sluice::engine {
namespace {

constexpr std::uint64_t kSmallArchivedRunBytes = std::uint64_t{8} << 20;

Result<bool> has_record_before(Segment& segment, std::int64_t cutoff_ns) {
  const std::optional<SegmentHeader> header = SLUICE_TRY(segment.header());
  if (header && header->earlier_age_ns >= cutoff_ns) return false;
  // A rewritten run tells only when its last record came.
  if (!header || header->rewritten_end_offset != 0) return true;
  bool found = true;  // If the first offsets have no run, nothing can be told.
  const auto look_at = [&](const index::RunEntry& run, std::span<const index::ChunkEntry>) {
    found = AgeClock::difference_ns(run.append_time_ns, header->clock_skew_ns) < cutoff_ns;
    return Result<>();
  };
  const auto open = SLUICE_TRY(segment.open());
  SLUICE_TRY(open->for_each_run(segment.base_offset(), segment.base_offset() + 1, {}, look_at));
  return found;
}

}  // namespace

Result<std::uint64_t> find_archive_floor(const Snapshot& snapshot, std::uint64_t ready_offset) {
  std::uint64_t floor_offset = snapshot.state.segment_base;
  // Forward from there, since many may be waiting.
  if (ready_offset > 0) {
    for (const auto& segment :
         snapshot.segments.all().subspan(snapshot.segments.count_through(ready_offset - 1))) {
      if (!SLUICE_TRY(segment->is_archived())) return segment->base_offset();
    }
    return floor_offset;
  }
  for (const auto& segment : snapshot.sealed() | std::views::reverse) {
    if (SLUICE_TRY(segment->is_archived())) break;
    floor_offset = segment->base_offset();
  }
  return floor_offset;
}

Result<ArchiveDue> find_archive_due(const Snapshot& snapshot, const StreamConfig& config,
                                    std::uint64_t floor_offset, std::int64_t cutoff_ns) {
  const PartitionState& state = snapshot.state;
  if (snapshot.segments.empty()) return ArchiveDue{floor_offset};
  const std::size_t first =
      std::max<std::size_t>(snapshot.segments.count_through(floor_offset), 1) - 1;
  const std::uint64_t limit_bytes = segment_limit_bytes(config);
  std::uint64_t total_bytes = 0;
  for (const auto& segment : snapshot.sealed().subspan(first)) {
    if (total_bytes >= limit_bytes / 2 ||
        (total_bytes > 0 && total_bytes + segment->files_bytes() > limit_bytes)) {
      return ArchiveDue{segment->base_offset()};
    }
    total_bytes += segment->files_bytes();
  }
  if (total_bytes >= limit_bytes / 2) return ArchiveDue{state.segment_base};
  const bool last_has_records =
      state.confirmed_offset > std::max(state.segment_base, state.first_offset);
  if ((total_bytes == 0 && !last_has_records) ||
      !SLUICE_TRY(has_record_before(snapshot.segments[first], cutoff_ns))) {
    return ArchiveDue{floor_offset};
  }
  return ArchiveDue{state.segment_base, last_has_records};
}

bool has_runs_too_small_for_archive(const index::SegmentIndex& index) {
  const index::Summary summary = index.summary();
  return summary.has_tags() &&
         summary.run_count >
             (summary.end.position - index.start().position) / kSmallArchivedRunBytes + 1;
}

std::uint64_t first_local_offset(const Snapshot& snapshot) {
  const SegmentList::Segments sealed = snapshot.sealed();
  const auto is_evicted = [](const auto& segment) { return !segment->is_local().value_or(true); };
  if (sealed.empty() || !is_evicted(sealed.front())) return snapshot.state.first_offset;
  return snapshot.segments[std::ranges::partition_point(sealed, is_evicted) - sealed.begin()]
      .base_offset();
}

}  // namespace sluice::engine
