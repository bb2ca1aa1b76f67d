#include "engine/write/segment_upkeep.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "engine/directory/files.h"

namespace sluice::engine {
namespace {

// All the partitions together set aside at most this fraction of what is free, so the space that
// they hold dwindles as the disk fills.
constexpr std::uint64_t kFreeSpaceDivisor = 16;

// Until the roll is over, and the batches that it held up are confirmed.
constexpr auto kIndexFlushDelay = std::chrono::milliseconds(50);

void store_last_index(PartitionLog& log, io::Duration flush_delay = {}) {
  if (const auto index = log.last_index()) {
    std::ignore = store_whole_index(*log.stream(), log.partition(), *index, flush_delay);
  }
}

std::int64_t max_time_so_far_ns(const WriteHead& head, const index::SegmentIndex* last_index) {
  if (head.tail.end.offset == 0) return index::kEarliestNs;
  if (!head.segment || last_index == nullptr) return index::kLatestNs;
  const index::Summary summary = last_index->summary();
  return summary.has_loss() ? index::kLatestNs
                            : std::max(head.segment->earlier_max_time_ns, summary.max_time_ns);
}

}  // namespace

Result<std::shared_ptr<io::File>> open_segment_for_writing(StreamContext& stream,
                                                           std::uint32_t partition,
                                                           std::uint64_t base_offset) {
  auto file =
      SLUICE_TRY(stream.disk.open(stream.layout.segment(partition, base_offset, Layout::kLogSuffix),
                                  io::Access::kWrite, io::Caching::kDirect));
  SLUICE_TRY(lock_for_writing(stream.runtime, *file));
  return file;
}

Result<> roll_segment(PartitionLog& log, WriteHead& head) {
  StreamContext& stream = *log.stream();
  const std::uint32_t partition = log.partition();
  const std::uint64_t base_offset = head.tail.end.offset;
  const std::string directory = stream.layout.partition(partition);
  const std::string path = stream.layout.segment(partition, base_offset, Layout::kLogSuffix);

  const std::scoped_lock lock(log.structure_mutex());
  release_segment(head);
  const auto last_index = log.last_index();
  if (!last_index) {
    SLUICE_TRY(make_directory_if_missing(stream.disk, directory));
    SLUICE_TRY(stream.disk.sync_directory(stream.layout.directory()));
  } else if (last_index->start().offset == base_offset) {
    SLUICE_TRY(stream.disk.rename(
        path, stream.layout.segment(partition, base_offset, Layout::kUnreadableSuffix)));
  } else {
    store_last_index(log, kIndexFlushDelay);
  }

  SegmentHeader header{.stream_id = stream.id,
                       .generation = index::Generation{stream.runtime.random()},
                       .base_offset = base_offset,
                       .append_time_ns = head.append_time_ns,
                       .epoch = head.epoch,
                       .partition = partition,
                       .earlier_max_time_ns = max_time_so_far_ns(head, last_index.get())};
  const std::string start = encode_segment_start(header, head.producers);
  SLUICE_TRY(replace_file(stream.disk, directory, path, start, io::Caching::kDirect));
  head.file = SLUICE_TRY(open_segment_for_writing(stream, partition, base_offset));
  note_how_it_is_accessed(stream, *head.file);
  head.segment = header;
  head.tail = {header.start(),
               start.substr(io::align_down(start.size(), head.file->alignment_bytes()))};
  head.allocated_bytes = 0;
  log.add_segment(header);
  return {};
}

void release_segment(WriteHead& head) {
  if (!head.file) return;
  const std::uint64_t used_bytes =
      io::align_up(head.tail.end.position, head.file->alignment_bytes());
  // Only zeros lie beyond, so it does no harm if this fails or a power cut undoes it.
  if (head.allocated_bytes > used_bytes) std::ignore = head.file->truncate(used_bytes);
  head.allocated_bytes = 0;
  unlock_and_drop(head.file);
}

Result<> close_partition(PartitionLog& log, WriteHead& head) {
  release_segment(head);
  store_last_index(log);
  log.mark_closed();
  SLUICE_TRY(log.publish());
  return {};
}

void preallocate(io::Disk& disk, io::File& file, io::ByteRange range, std::uint32_t sharers) {
  const std::uint64_t spare_bytes =
      disk.free_bytes(file.path()).value_or(0) / kFreeSpaceDivisor / sharers;
  range.size_bytes =
      io::align_down(std::min(range.size_bytes, spare_bytes), file.alignment_bytes());
  // Without it, writes extend the file themselves, which is only slower.
  if (range.size_bytes > 0) std::ignore = file.allocate(range);
}

void store_index_pages(PartitionLog& log) {
  StreamContext& stream = *log.stream();
  const Result<PartitionState> state = log.state(PartitionLog::Look::kNot);
  const auto index = log.last_index();
  if (!state || !state->open() || !stream.may_write() || !index ||
      !index->has_page_to_store(state->flushed_offset)) {
    return;
  }
  const auto file = stream.disk.open(
      stream.layout.segment(log.partition(), index->start().offset, Layout::kIndexSuffix),
      io::Access::kCreate, io::Caching::kCached);
  if (file) std::ignore = index->store(**file, state->flushed_offset);
}

}  // namespace sluice::engine
