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

}  // namespace

Result<> trim_partition(PartitionLog& log, std::uint64_t offset) {
  const std::scoped_lock lock(log.structure_mutex());
  SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  log.trim(offset);
  // Even if nothing has changed: the call that changed it may have failed here.
  SLUICE_TRY(log.publish());
  SLUICE_TRY(log.stream()->state.sync());
  return sweep(log);
}

Result<> trim_to_size(PartitionLog& log, std::optional<std::uint64_t> max_bytes) {
  StreamContext& stream = *log.stream();
  const std::scoped_lock lock(log.structure_mutex());
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  const auto segments = log.segments();
  if (segments.empty()) return {};
  std::uint64_t first_offset = state.first_offset;
  std::uint64_t kept_bytes = log.last_index()->end().position;
  for (std::size_t kept = segments.size() - 1; max_bytes && kept > 0; --kept) {
    for (const std::string_view suffix : {Layout::kLogSuffix, Layout::kIndexSuffix}) {
      const std::uint64_t base_offset = segments[kept - 1]->base_offset();
      kept_bytes +=
          stream.disk.size_bytes(stream.layout.segment(log.partition(), base_offset, suffix))
              .value_or(0);
    }
    if (kept_bytes <= *max_bytes) continue;
    first_offset = segments[kept]->base_offset();
    break;
  }
  return log.trim(first_offset) ? sweep(log) : Result<>();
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
  StreamContext& stream = *log.stream();
  const std::scoped_lock lock(log.structure_mutex());
  const PartitionState state = SLUICE_TRY(log.state(PartitionLog::Look::kNot));
  const auto segments = log.segments();
  if (segments.empty() || segments.front()->base_offset() >= state.first_offset ||
      SLUICE_TRY(stream.disk.free_bytes(stream.layout.directory())) >= kTightFreeBytes) {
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

}  // namespace sluice::engine
