#include "engine/write/active_segment.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "engine/directory/files.h"
#include "engine/partition/producer_store.h"
#include "engine/write/recovery.h"

namespace sluice::engine {
namespace {

constexpr std::uint64_t kMinPreallocationBytes = std::uint64_t{64} << 10;
// Each step has to wait for the writes in flight, and holds up the next.
constexpr std::uint64_t kMaxPreallocationBytes = std::uint64_t{256} << 20;
// All the partitions together set aside at most this fraction of what is free, so the space that
// they hold dwindles as the disk fills.
constexpr std::uint64_t kFreeSpaceDivisor = 16;

// Until the roll is over, and the batches that it held up are confirmed.
constexpr auto kIndexFlushDelay = std::chrono::milliseconds(50);

// A segment starts with the table of producers only while a copy is at most this, and this fraction
// of its size.
constexpr std::uint64_t kMaxRepeatedTableBytes = std::uint64_t{16} << 10;
constexpr std::uint64_t kRepeatedTableDivisor = 32;

// Append time waits for a clock that is behind it, unless that would misdate records for too long.
bool is_too_far_ahead(std::int64_t append_time_ns, const AgeClock::Reading& now) {
  return AgeClock::difference_ns(append_time_ns, now.wall_ns) > AgeClock::kPlainlyWrongNs;
}

// The earliest append time for the next segment. A step back that undoes one forward is followed.
std::int64_t next_append_time_ns(const WriteHead& head, const AgeClock::Reading& now) {
  std::int64_t time_ns = head.append_time_ns;
  const std::int64_t skew_ns = head.segment ? head.segment->clock_skew_ns : 0;
  if (skew_ns > AgeClock::kStepNs && now.has_stepped_from(skew_ns) && now.skew_ns() < skew_ns) {
    time_ns = AgeClock::difference_ns(time_ns, skew_ns - std::max<std::int64_t>(now.skew_ns(), 0));
  }
  return is_too_far_ahead(time_ns, now) ? now.wall_ns : time_ns;
}

std::int64_t max_time_so_far_ns(const WriteHead& head, const index::SegmentIndex* last_index) {
  if (head.tail.end.offset == 0) return index::kEarliestNs;
  if (!head.segment || last_index == nullptr) return index::kLatestNs;
  const index::Summary summary = last_index->summary();
  return summary.has_loss() ? index::kLatestNs
                            : std::max(head.segment->earlier_max_time_ns, summary.max_time_ns);
}

// An index can be rebuilt, so failing to store it is no error.
void store_last_index(const PartitionLog& log, const Snapshot& snapshot,
                      io::Duration flush_delay = {}) {
  if (!snapshot.last_index) return;
  std::ignore = store_whole_index(*log.context(), snapshot.segments.last().name(),
                                  *snapshot.last_index, flush_delay);
}

}  // namespace

Promised ActiveSegment::promised() const {
  return {head_->segment ? std::optional(head_->segment_name) : std::nullopt, head_->tail,
          head_->tail.end.offset};
}

std::uint64_t ActiveSegment::room_bytes() const {
  const std::uint64_t used_bytes = head_->tail.end.position - head_->segment->start().position;
  const std::uint64_t limit_bytes = limit_bytes_;
  return limit_bytes - std::min(limit_bytes, used_bytes);
}

bool ActiveSegment::is_too_full_for(std::size_t size_bytes) const {
  return head_->segment && head_->tail.end.offset > head_->segment->base_offset &&
         size_bytes > room_bytes();
}

bool ActiveSegment::suits(const AgeClock::Reading& now) const {
  return !now.has_stepped_from(head_->segment->clock_skew_ns) &&
         !is_too_far_ahead(head_->append_time_ns, now);
}

Result<ActiveSegment::Write> ActiveSegment::place(RunEncoder& run, io::BufferPool& buffers,
                                                  Codec codec, Packing packing,
                                                  std::int64_t wall_ns,
                                                  std::uint64_t flushed_offset) {
  RunSink sink(*head_->segment, head_->tail, head_->file->alignment_bytes());
  auto buffer = SLUICE_TRY(buffers.acquire(sink.prepare(run, codec, packing)));
  head_->append_time_ns = std::max(head_->append_time_ns, wall_ns);
  PlacedRun placed =
      sink.place(run, {run.record_count(), head_->epoch, head_->append_time_ns, flushed_offset},
                 buffer->bytes());
  return Write{std::move(buffer), std::move(placed)};
}

// Writes that extend a file take turns in the kernel, so its size is set ahead of them, in steps
// that grow with what this partition has been given.
std::optional<io::Task> ActiveSegment::claim_space(std::uint64_t dispatched_bytes) {
  const std::uint64_t step_bytes = std::min(2 * dispatched_bytes, kMaxPreallocationBytes);
  const std::uint64_t end = head_->tail.end.position;
  if (step_bytes < kMinPreallocationBytes || end + step_bytes / 2 < head_->allocated_bytes)
    return std::nullopt;
  const std::size_t alignment = head_->file->alignment_bytes();
  // From the end of the data, since the last step may have got less than it asked for.
  const std::uint64_t from = io::align_up(end, alignment);
  const std::uint64_t to = io::align_up(
      std::min(from + step_bytes, head_->segment->start().position + limit_bytes_), alignment);
  if (to <= std::max(from, head_->allocated_bytes)) return std::nullopt;
  head_->allocated_bytes = to;
  return [&disk = log_->stream()->disk, file = head_->file, from, to, sharers = sharers_] {
    const std::uint64_t spare_bytes =
        disk.free_bytes(file->path()).value_or(0) / kFreeSpaceDivisor / sharers;
    const std::uint64_t size_bytes =
        io::align_down(std::min(to - from, spare_bytes), file->alignment_bytes());
    // Without it, writes extend the file themselves, which is only slower.
    if (size_bytes > 0) std::ignore = file->allocate({from, size_bytes});
  };
}

Result<> ActiveSegment::recover(const std::optional<Promised>& promised) {
  forget();
  head_ = SLUICE_TRY(recover_partition(*log_, promised, AfterRecovery::kWrite));
  return {};
}

Result<bool> ActiveSegment::open_for(std::size_t first_bytes) {
  Result<bool> rolled = without_exceptions([&] { return roll_or_reopen(first_bytes); });
  if (!rolled) forget();
  return rolled;
}

Result<bool> ActiveSegment::roll_or_reopen(std::size_t first_bytes) {
  if (!head_->segment || is_too_full_for(first_bytes) || !suits(log_->stream()->clock.read())) {
    SLUICE_TRY(roll());
    return true;
  }
  if (!head_->file) {
    head_->file = SLUICE_TRY(open_segment_for_writing(*log_->context(), head_->segment_name));
  }
  return false;
}

Result<> ActiveSegment::roll() {
  const SegmentContext& context = *log_->context();
  StreamContext& stream = *context.stream;
  const std::scoped_lock lock(log_->structure_mutex());
  release();
  const Snapshot snapshot = SLUICE_TRY(log_->snapshot());
  const SegmentName name = SLUICE_TRY(make_way(snapshot));
  SegmentHeader header = next_header(snapshot, SLUICE_TRY(stream.clock.read_and_anchor()));
  const std::string start = SLUICE_TRY(encode_start(snapshot, header));
  SLUICE_TRY(replace_file(stream.disk, context.directory(), context.path(name), start,
                          io::Caching::kDirect));

  WriteHead& head = *head_;
  head.file = SLUICE_TRY(open_segment_for_writing(context, name));
  note_how_it_is_accessed(stream, *head.file);
  head.segment = header;
  head.segment_name = name;
  head.append_time_ns = header.append_time_ns;
  head.tail = {header.start(),
               start.substr(io::align_down(start.size(), head.file->alignment_bytes()))};
  head.allocated_bytes = 0;
  log_->add_segment(name, header);
  return {};
}

// Finishes with the last segment, and names the next.
Result<SegmentName> ActiveSegment::make_way(const Snapshot& snapshot) {
  const SegmentContext& context = *log_->context();
  io::Disk& disk = context.stream->disk;
  SegmentName name{.base_offset = head_->tail.end.offset};
  if (snapshot.segments.empty()) {
    SLUICE_TRY(make_directory_if_missing(disk, context.directory()));
    SLUICE_TRY(disk.sync_directory(context.stream->layout.directory()));
  } else if (const Segment& last = snapshot.segments.last();
             last.base_offset() < name.base_offset) {
    store_last_index(*log_, snapshot, kIndexFlushDelay);
  } else {
    name.revision = snapshot.state.revision + 1;
    if (!head_->segment) {
      SLUICE_TRY(disk.rename(last.path(), context.path(last.name(), Layout::kUnreadableSuffix)));
    }
  }
  return name;
}

SegmentHeader ActiveSegment::next_header(const Snapshot& snapshot,
                                         const AgeClock::Reading& now) const {
  const WriteHead& head = *head_;
  SegmentHeader header{.stream_id = log_->stream()->id,
                       .generation = index::Generation{log_->stream()->runtime.random()},
                       .base_offset = head.tail.end.offset,
                       .append_time_ns = next_append_time_ns(head, now),
                       .epoch = head.epoch,
                       .partition = log_->partition(),
                       .earlier_max_time_ns = max_time_so_far_ns(head, snapshot.last_index.get()),
                       .clock_skew_ns = now.skew_ns(),
                       .earlier_age_ns = now.age_ns,
                       .earlier_append_time_ns = head.append_time_ns};
  if (!head.segment) return header;
  const SegmentHeader& last = *head.segment;
  header.earlier_append_time_ns = std::max(head.append_time_ns, last.earlier_append_time_ns);
  // Exactly the same, so that a rewrite can tell that the two may be merged.
  if (!now.has_stepped_from(last.clock_skew_ns)) header.clock_skew_ns = last.clock_skew_ns;
  const std::int64_t last_age_ns =
      header.base_offset == last.base_offset
          ? last.earlier_age_ns
          : AgeClock::difference_ns(head.append_time_ns, last.clock_skew_ns);
  header.earlier_age_ns = std::min(now.age_ns, last_age_ns);
  return header;
}

// Writes the producers file first, if the segment is to rely on it.
Result<std::string> ActiveSegment::encode_start(const Snapshot& snapshot, SegmentHeader& header) {
  WriteHead& head = *head_;
  if (header.base_offset == 0 ||
      marks_fit(head.producers,
                std::min(kMaxRepeatedTableBytes, limit_bytes_ / kRepeatedTableDivisor))) {
    head.producers_file_offset.reset();
    return encode_segment_start(header, head.producers);
  }
  if (!head.producers_file_offset || snapshot.last_index->summary().has_notes()) {
    SLUICE_TRY(write_producers_file(*log_->context(), header.base_offset, head.producers));
    head.producers_file_offset = header.base_offset;
  }
  header.producers_file_offset = *head.producers_file_offset;
  return encode_segment_start(header, {});
}

void ActiveSegment::release() {
  if (!is_open()) return;
  const std::uint64_t used_bytes =
      io::align_up(head_->tail.end.position, head_->file->alignment_bytes());
  // Only zeros lie beyond, so it does no harm if this fails or a power cut undoes it.
  if (head_->allocated_bytes > used_bytes) std::ignore = head_->file->truncate(used_bytes);
  head_->allocated_bytes = 0;
  unlock_and_drop(head_->file);
}

Result<> ActiveSegment::close() {
  release();
  store_last_index(*log_, SLUICE_TRY(log_->snapshot()));
  log_->set_flag(PartitionState::kOpen, false);
  SLUICE_TRY(log_->publish());
  return {};
}

void ActiveSegment::forget() {
  if (head_) unlock_and_drop(head_->file);
  head_.reset();
}

}  // namespace sluice::engine
