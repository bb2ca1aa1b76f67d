#include "engine/maintain/retention.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "engine/maintain/sweep.h"
#include "engine/partition/record_count.h"
#include "engine/read/look_up.h"

namespace sluice::engine {
namespace {

constexpr std::uint64_t kTightFreeBytes = std::uint64_t{64} << 20;

// Of the trimmed runs of a segment. Publishing ids are left, since dedup may still need them.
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

Result<> free_trimmed_blocks(PartitionLog& log) {
  StreamContext& stream = *log.stream();
  const Snapshot snapshot = SLUICE_TRY(log.snapshot());
  const PartitionState& state = snapshot.state;
  const SegmentList::Segments segments = snapshot.segments.all();
  if (segments.empty() || segments.front()->base_offset() >= state.first_offset ||
      !SLUICE_TRY(segments.front()->is_local())) {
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
  SLUICE_TRY(log.state());
  log.trim(offset);
  // Even if nothing has changed: the call that changed it may have failed here.
  SLUICE_TRY(log.publish());
  SLUICE_TRY(log.stream()->state.sync());
  return sweep(log);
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

struct SizeCut {
  std::uint64_t offset = 0;
  bool is_inside_segment = false;
};

// It looks only at the segments that are to go, so a roll costs the same however many there are.
Result<SizeCut> find_size_cut(const Snapshot& snapshot, std::optional<std::uint64_t> max_bytes) {
  if (!max_bytes || snapshot.segments.empty()) return SizeCut{};
  const std::size_t sealed_count = snapshot.sealed().size();
  const std::uint64_t last_bytes = snapshot.last_index->end().position;
  std::uint64_t kept_bytes = snapshot.segments.files_bytes(sealed_count) + last_bytes;
  if (kept_bytes <= *max_bytes) return SizeCut{};
  for (std::size_t number = 0;; ++number) {
    Segment& segment = snapshot.segments[number];
    const bool last = number == sealed_count;
    const std::uint64_t size_bytes = last ? last_bytes : segment.files_bytes();
    kept_bytes -= size_bytes;
    if (kept_bytes > *max_bytes) continue;
    const std::uint64_t end_offset = snapshot.stretch_at(segment.base_offset()).end_offset;
    // One that was written before the limit was set would take too much with it.
    if (size_bytes <= *max_bytes / 2) return SizeCut{end_offset};
    // Appends wait for this, so it cannot wait for the archive. The rest goes with later rolls.
    if (!SLUICE_TRY(segment.is_local())) return SizeCut{segment.base_offset()};
    return SizeCut{SLUICE_TRY(first_run_within(segment, end_offset, *max_bytes - kept_bytes, last)),
                   true};
  }
}

// Walks a partition's segments from the oldest, each by its own skew.
class AgeSearch {
 public:
  AgeSearch(const std::shared_ptr<StreamLog>& log, ReadPool& pool, std::uint32_t partition,
            const AgeClock::Reading& now, std::chrono::nanoseconds max_age)
      : log_(log),
        pool_(pool),
        partition_(partition),
        now_(now),
        cutoff_ns_(AgeClock::difference_ns(now.age_ns, max_age.count())) {}

  Result<AgeCut> find(const Snapshot& snapshot) const {
    AgeCut cut{snapshot.state.first_offset};
    for (std::uint64_t offset = cut.offset; offset < snapshot.state.confirmed_offset;) {
      const Snapshot::Stretch stretch = snapshot.stretch_at(offset);
      const std::optional<std::int64_t> ended_ns = SLUICE_TRY(ended_by_ns(snapshot, stretch));
      if (ended_ns && *ended_ns < cutoff_ns_) {
        cut = {stretch.end_offset};
      } else if (!cut.oldest_kept_ns) {
        const AgeCut found = SLUICE_TRY(find_within(stretch, offset));
        // A cut of nothing but what rewrites took would tell consumers that they missed records.
        const bool cuts_records = SLUICE_TRY(has_records(snapshot, offset, found.offset));
        cut = {cuts_records ? found.offset : cut.offset, found.oldest_kept_ns};
      }
      // Records that are dated ahead of the clock go with the first later segment that expires.
      if (cut.oldest_kept_ns && ended_ns && *ended_ns <= now_.age_ns) {
        cut.oldest_kept_ns = std::min(*cut.oldest_kept_ns, *ended_ns);
        return cut;
      }
      offset = stretch.end_offset;
    }
    cut.oldest_kept_ns = cut.oldest_kept_ns.transform(
        [&](std::int64_t oldest_ns) { return std::min(oldest_ns, now_.age_ns); });
    return cut;
  }

 private:
  // What the next segment's header says of the newest record before it.
  static Result<std::optional<std::int64_t>> ended_by_ns(const Snapshot& snapshot,
                                                         const Snapshot::Stretch& stretch) {
    const auto next = snapshot.stretch_at(stretch.end_offset).segment;
    if (!next || next == stretch.segment) return std::nullopt;
    const std::optional<SegmentHeader> header = SLUICE_TRY(next->header());
    return header ? std::optional(header->earlier_age_ns) : std::nullopt;
  }

  Result<AgeCut> find_within(const Snapshot::Stretch& stretch, std::uint64_t offset) const {
    const std::optional<SegmentHeader> header =
        stretch.segment ? SLUICE_TRY(stretch.segment->header()) : std::nullopt;
    const std::int64_t skew_ns =
        header ? header->clock_skew_ns : std::min<std::int64_t>(now_.skew_ns(), 0);
    const Time cutoff(std::chrono::nanoseconds(
        AgeClock::difference_ns(cutoff_ns_, AgeClock::difference_ns(0, skew_ns))));
    const Slice slice =
        SLUICE_TRY(first_slice(From::append_time(cutoff), offset, stretch.end_offset));
    if (slice.caught_up()) return AgeCut{stretch.end_offset};
    // The age of damaged records is unknown, so they stay until all of their segment has expired.
    if (slice.empty()) return AgeCut{slice.loss().first_offset, index::kEarliestNs};
    const RecordView& first = slice.records().front();
    return AgeCut{first.offset(),
                  AgeClock::difference_ns(first.append_time().time_since_epoch().count(), skew_ns)};
  }

  Result<bool> has_records(const Snapshot& snapshot, std::uint64_t offset,
                           std::uint64_t end_offset) const {
    if (offset >= end_offset || !snapshot.state.has(PartitionState::kHasGaps)) {
      return offset < end_offset;
    }
    const Slice slice = SLUICE_TRY(first_slice(From::offset(offset), offset, end_offset));
    return !slice.caught_up() && (slice.empty() || slice.records().front().offset() < end_offset);
  }

  Result<Slice> first_slice(From from, std::uint64_t offset, std::uint64_t end_offset) const {
    const auto replay = SLUICE_TRY(Replay::start_own(
        log_, pool_,
        {.from = from, .partitions = {partition_}, .skip_damaged = true, .to = end_offset}));
    replay->seek_from(offset);
    return first_records(*replay);
  }

  const std::shared_ptr<StreamLog>& log_;
  ReadPool& pool_;
  const std::uint32_t partition_;
  const AgeClock::Reading now_;
  const std::int64_t cutoff_ns_;
};

}  // namespace

Result<> trim_partition(PartitionLog& log, std::uint64_t offset) {
  const std::scoped_lock lock(log.structure_mutex());
  return trim_durably(log, offset);
}

Result<> trim_to_size(PartitionLog& log, std::optional<std::uint64_t> max_bytes, Counted counted) {
  const std::scoped_lock lock(log.structure_mutex());
  const Snapshot snapshot = SLUICE_TRY(log.snapshot());
  if (max_bytes && counted == Counted::kSealedSegments && snapshot.last_index) {
    *max_bytes += snapshot.last_index->end().position;
  }
  const SizeCut cut = SLUICE_TRY(find_size_cut(snapshot, max_bytes));
  if (!cut.is_inside_segment || cut.offset <= snapshot.state.first_offset) {
    log.trim(cut.offset);
    return sweep(log);
  }
  SLUICE_TRY(trim_durably(log, cut.offset));
  return free_trimmed_blocks(log);
}

Result<AgeCut> find_age_cut(const std::shared_ptr<StreamLog>& log, ReadPool& pool,
                            std::uint32_t partition, const AgeClock::Reading& now,
                            std::chrono::nanoseconds max_age) {
  const AgeSearch search(log, pool, partition, now, max_age);
  return log->partitions()[partition]->with_snapshot(
      [&](const Snapshot& snapshot) { return search.find(snapshot); });
}

Result<std::uint64_t> count_removable(const std::shared_ptr<StreamLog>& log, ReadPool& pool,
                                      const StreamConfig& config) {
  const StreamContext& stream = log->context();
  const AgeClock::Reading now = stream.clock.read();
  std::uint64_t total = 0;
  for (const auto& partition : log->partitions()) {
    const auto count = [&](const Snapshot& snapshot) -> Result<std::uint64_t> {
      std::uint64_t offset = SLUICE_TRY(find_size_cut(snapshot, config.max_bytes)).offset;
      if (config.max_age) {
        const AgeSearch search(log, pool, partition->partition(), now, *config.max_age);
        offset = std::max(offset, SLUICE_TRY(search.find(snapshot)).offset);
      }
      if (offset <= snapshot.state.first_offset) return 0;
      const std::uint64_t kept = SLUICE_TRY(count_records(snapshot, offset));
      return SLUICE_TRY(count_records(snapshot, 0)) - kept;
    };
    total += SLUICE_TRY(partition->with_snapshot(count));
  }
  return total;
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
