#include "engine/partition/record_count.h"

#include <algorithm>
#include <ranges>
#include <string>

#include "engine/base/file_window.h"

namespace sluice::engine {
namespace {

// Counts the records from `from_offset` up to `end_offset`, where the segment's stretch ends.
Result<std::uint64_t> count_in_segment(Segment& segment, std::uint64_t from_offset,
                                       std::uint64_t end_offset, bool is_replica) {
  const std::optional<index::Summary> known = segment.known_summary();
  if (known && from_offset <= segment.base_offset() && known->end.offset == end_offset) {
    return known->record_count;
  }
  const auto open = SLUICE_TRY(segment.open());
  if (!open->file().was_rewritten() && !is_replica) return end_offset - from_offset;

  std::uint64_t count = 0;
  const auto needs_entries = [&](const index::SegmentIndex::Found& page) {
    const bool whole = page.start.offset >= from_offset && page.summary.end.offset <= end_offset;
    if (whole) count += page.summary.record_count;
    return !whole;
  };
  const auto count_run = [&](const index::RunEntry& run,
                             std::span<const index::ChunkEntry> chunks) -> Result<> {
    for (const index::ChunkEntry& chunk : chunks) {
      count += SLUICE_TRY(count_in_chunk(open->file(), run, chunk, from_offset));
      count -= SLUICE_TRY(count_in_chunk(open->file(), run, chunk, end_offset));
    }
    return {};
  };
  SLUICE_TRY(open->for_each_run(from_offset, end_offset, needs_entries, count_run));
  return count;
}

}  // namespace

Result<std::uint64_t> count_records(PartitionLog& log, std::uint64_t from_offset) {
  return log.with_snapshot(
      [&](const Snapshot& snapshot) { return count_records(snapshot, from_offset); });
}

Result<std::uint64_t> count_records(const Snapshot& snapshot, std::uint64_t from_offset) {
  const PartitionState& state = snapshot.state;
  std::uint64_t offset = std::clamp(from_offset, state.first_offset, state.confirmed_offset);
  if (!state.has(PartitionState::kHasGaps)) return state.confirmed_offset - offset;
  std::uint64_t count = 0;
  while (offset < state.confirmed_offset) {
    const Snapshot::Stretch stretch = snapshot.stretch_at(offset);
    const std::uint64_t end_offset = std::min(stretch.end_offset, state.confirmed_offset);
    if (end_offset <= offset) break;
    if (stretch.segment)
      count +=
          SLUICE_TRY(count_in_segment(*stretch.segment, offset, end_offset, snapshot.is_replica));
    offset = end_offset;
  }
  return count;
}

Result<std::uint64_t> count_in_chunk(const SegmentFile& segment, const index::RunEntry& run,
                                     const index::ChunkEntry& chunk, std::uint64_t from_offset) {
  const std::uint64_t end_offset = run.first_offset + chunk.last_delta + 1;
  if (from_offset <= run.first_offset + chunk.first_delta) return chunk.record_count;
  if (from_offset >= end_offset) return 0;

  const std::uint64_t position = run.position + chunk.position_in_run;
  FileWindow window(*segment.file, position + chunk.size_bytes, segment.bad_blocks);
  std::optional<Chunk> stored =
      parse_chunk(SLUICE_TRY(window.view(position, chunk.size_bytes)), segment.seed);
  Codecs codecs;
  std::string plain;
  std::uint64_t count = 0;
  const auto count_one = [&](const StoredRecord& record) {
    count += run.first_offset + record.header().offset_delta >= from_offset ? 1 : 0;
  };
  if (stored && inflate(*stored, codecs, plain) && for_each_record(*stored, count_one))
    return count;
  return std::min<std::uint64_t>(chunk.record_count, end_offset - from_offset);
}

Result<std::uint64_t> last_record_offset(const Snapshot& snapshot) {
  const PartitionState& state = snapshot.state;
  if (state.first_offset >= state.confirmed_offset) return state.confirmed_offset;
  const auto segments = snapshot.segments.all();
  // Only rewritten segments have gaps, and a replica's copies of them.
  if (!state.has(PartitionState::kHasGaps) || segments.empty() ||
      (segments.back()->base_offset() < state.confirmed_offset &&
       segments.back()->name().end_offset == 0 && !snapshot.is_replica)) {
    return state.confirmed_offset - 1;
  }
  std::optional<std::uint64_t> last;
  const auto note_run = [&](const index::RunEntry& run, std::span<const index::ChunkEntry> chunks) {
    for (const index::ChunkEntry& chunk : chunks) {
      last = std::max(last.value_or(0), run.first_offset + chunk.last_delta);
    }
    return Result<>();
  };
  for (const auto& segment : segments | std::views::reverse) {
    if (last || segment->base_offset() >= state.confirmed_offset) continue;
    const auto open = SLUICE_TRY(segment->open());
    SLUICE_TRY(open->for_each_run(state.first_offset, state.confirmed_offset, {}, note_run));
  }
  return last && *last >= state.first_offset ? *last : state.confirmed_offset;
}

}  // namespace sluice::engine
