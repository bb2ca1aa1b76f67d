#include "engine/maintain/retention.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "engine/maintain/sweep.h"
#include "engine/read/replay.h"

namespace sluice::engine {
namespace {

constexpr std::uint64_t kTightFreeBytes = std::uint64_t{64} << 20;

// Of the trimmed runs of a segment. Producer marks are left, since dedup may still need them.
Result<std::vector<io::ByteRange>> trimmed_ranges(OpenSegment& segment,
                                                  std::uint64_t first_offset) {
  std::vector<io::ByteRange> ranges;
  bool page_has_marks = false;
  bool may_join = false;
  const auto note_page = [&](const index::SegmentIndex::Found& page) {
    page_has_marks = page.summary.has_notes();
    return true;
  };
  const auto add_run = [&](const index::RunEntry& run, std::span<const index::ChunkEntry> chunks) {
    if (run.end_offset() > first_offset || chunks.empty() || chunks.back().lost())
      return Result<>();
    if (!may_join) ranges.push_back({.position = run.position});
    ranges.back().size_bytes = run.position + chunks.back().position_in_run +
                               chunks.back().size_bytes - ranges.back().position;
    may_join = !page_has_marks;
    return Result<>();
  };
  SLUICE_TRY(segment.for_each_run(0, first_offset, note_page, add_run));
  return ranges;
}

// Whether the segment after a loss began before `cutoff`. Its header has the latest append time
// then.
Result<bool> ended_before(PartitionLog& log, const Loss& loss, Time cutoff) {
  const std::uint64_t end_offset = log.stretch_at(loss.end_offset - 1).end_offset;
  const auto next = log.stretch_at(end_offset).segment;
  if (!next || next->base_offset() != end_offset) return false;
  const auto open = SLUICE_TRY(next->open());
  const std::optional<SegmentHeader>& header = open->file().header;
  return header && header->append_time_ns < cutoff.time_since_epoch().count();
}

Result<> free_trimmed_blocks(PartitionLog& log) {
  StreamContext& stream = *log.stream();
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  const auto segments = log.segments();
  if (segments.empty() || segments.front()->base_offset() >= state.first_offset) {
    return {};
  }
  const auto open = SLUICE_TRY(segments.front()->open());
  const std::vector<io::ByteRange> ranges = SLUICE_TRY(trimmed_ranges(*open, state.first_offset));
  const auto file = SLUICE_TRY(
      stream.disk.open(segments.front()->path(), io::Access::kWrite, io::Caching::kDirect));
  for (const io::ByteRange range : ranges) {
    const std::uint64_t from = io::align_up(range.position, file->alignment_bytes());
    const std::uint64_t to =
        io::align_down(range.position + range.size_bytes, file->alignment_bytes());
    // Not every file system can, and the records are hidden either way.
    if (from < to && !file->discard({from, to - from})) break;
  }
  return {};
}

Result<> trim_durably(PartitionLog& log, std::uint64_t offset) {
  SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  log.trim(offset);
  // Even if nothing has changed: the call that changed it may have failed here.
  SLUICE_TRY(log.publish());
  SLUICE_TRY(log.stream()->state.sync());
  return sweep(log);
}

std::uint64_t files_bytes(StreamContext& stream, std::uint32_t partition, const Segment& segment) {
  std::uint64_t total_bytes = 0;
  for (const std::string_view suffix : {Layout::kLogSuffix, Layout::kIndexSuffix}) {
    total_bytes +=
        stream.disk.size_bytes(stream.layout.segment(partition, segment.base_offset(), suffix))
            .value_or(0);
  }
  return total_bytes;
}

// Where the runs begin that fit in the last `room_bytes` of a segment.
Result<std::uint64_t> first_run_within(Segment& segment, std::uint64_t end_offset,
                                       std::uint64_t room_bytes, bool keep_last_run) {
  const auto open = SLUICE_TRY(segment.open());
  const std::uint64_t end_position =
      io::align_up(open->index()->end().position, open->file().file->alignment_bytes());
  std::uint64_t offset = end_offset;
  const auto note_run = [&](const index::RunEntry& run, std::span<const index::ChunkEntry>) {
    // A segment that is not cut keeps its header too.
    const std::uint64_t position = run.first_offset == segment.base_offset() ? 0 : run.position;
    if (position + room_bytes >= end_position ||
        (keep_last_run && run.end_offset() >= end_offset)) {
      offset = std::min(offset, run.first_offset);
    }
    return Result<>();
  };
  SLUICE_TRY(open->for_each_run(0, end_offset, {}, note_run));
  return offset;
}

}  // namespace

Result<> trim_partition(PartitionLog& log, std::uint64_t offset) {
  const std::scoped_lock lock(log.structure_mutex());
  return trim_durably(log, offset);
}

Result<> trim_to_size(PartitionLog& log, std::optional<std::uint64_t> max_bytes) {
  StreamContext& stream = *log.stream();
  const std::scoped_lock lock(log.structure_mutex());
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  const auto segments = log.segments();
  std::uint64_t first_offset = state.first_offset;
  bool cut_inside = false;
  std::uint64_t room_bytes = max_bytes.value_or(0);
  for (std::size_t left = segments.size(); max_bytes && left > 0; --left) {
    Segment& segment = *segments[left - 1];
    const bool last = left == segments.size();
    const std::uint64_t size_bytes =
        last ? log.last_index()->end().position : files_bytes(stream, log.partition(), segment);
    if (size_bytes <= room_bytes) {
      room_bytes -= size_bytes;
      continue;
    }
    // One that was written before the limit was set would take too much with it.
    cut_inside = size_bytes > *max_bytes / 2;
    const std::uint64_t end_offset = last ? state.confirmed_offset : segments[left]->base_offset();
    first_offset = cut_inside ? SLUICE_TRY(first_run_within(segment, end_offset, room_bytes, last))
                              : end_offset;
    break;
  }
  if (!cut_inside || first_offset <= state.first_offset)
    return log.trim(first_offset) ? sweep(log) : Result<>();
  SLUICE_TRY(trim_durably(log, first_offset));
  return free_trimmed_blocks(log);
}

Result<AgeCut> find_age_cut(const std::shared_ptr<StreamLog>& log, ReadPool& pool,
                            std::uint32_t partition, Time cutoff) {
  const PartitionState state =
      SLUICE_TRY(log->partitions()[partition]->state(PartitionLog::Look::kNot));
  const auto replay = SLUICE_TRY(Replay::start(log, pool,
                                               {.from = From::append_time(cutoff),
                                                .partitions = {partition},
                                                .follow = false,
                                                .skip_damaged = true}));
  replay->leave_out_of_metrics();
  // The age of damaged records is unknown, so they stay until all of their segment has expired.
  std::uint64_t offset = state.confirmed_offset;
  while (true) {
    const Slice slice = SLUICE_TRY(replay->next());
    if (slice.caught_up()) return AgeCut{offset};
    if (!slice.empty()) {
      const RecordView& first = slice.records().front();
      return AgeCut{std::min(offset, first.offset()), first.append_time()};
    }
    if (slice.kind() == Slice::Kind::kDamaged &&
        !SLUICE_TRY(ended_before(*log->partitions()[partition], slice.loss(), cutoff))) {
      offset = std::min(offset, slice.loss().first_offset);
    }
  }
}

Result<> free_trimmed_blocks_if_tight(PartitionLog& log) {
  const StreamContext& stream = *log.stream();
  if (SLUICE_TRY(stream.disk.free_bytes(stream.layout.directory())) >= kTightFreeBytes) return {};
  const std::scoped_lock lock(log.structure_mutex());
  // The trim may have been left unflushed by a failure.
  SLUICE_TRY(trim_durably(log, 0));
  return free_trimmed_blocks(log);
}

}  // namespace sluice::engine
