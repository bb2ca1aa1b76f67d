#include "engine/partition/stream_info.h"

#include <algorithm>
#include <utility>

#include "engine/partition/record_count.h"

namespace sluice::engine {
namespace {

// What lies before the run that holds the first offset, in its segment.
Result<std::uint64_t> trimmed_bytes(const Snapshot& snapshot) {
  const std::uint64_t first_offset = snapshot.state.first_offset;
  const auto segment = snapshot.stretch_at(first_offset).segment;
  if (!segment || segment->base_offset() == first_offset) return 0;
  const auto open = SLUICE_TRY(segment->open());
  // So that this works while the archive is down.
  if (open->file().file->is_remote()) return 0;
  std::uint64_t position = open->index()->end().position;
  const auto note_run = [&](const index::RunEntry& run, std::span<const index::ChunkEntry>) {
    position = run.position;
    return Result<>();
  };
  SLUICE_TRY(open->for_each_run(first_offset, first_offset + 1, {}, note_run));
  return position;
}

Result<PartitionInfo> describe_partition(const PartitionLog& log, const Snapshot& snapshot) {
  PartitionInfo info{.partition = log.partition(),
                     .first_offset = snapshot.state.first_offset,
                     .next_offset = snapshot.state.confirmed_offset,
                     .records = SLUICE_TRY(count_records(snapshot, 0)),
                     .bytes = snapshot.last_index ? snapshot.last_index->end().position : 0,
                     .segments = snapshot.segments.size()};
  info.local_bytes = info.bytes;
  info.archived_offset = info.first_offset;
  const SegmentContext& context = *log.context();
  std::uint64_t trimmed = SLUICE_TRY(trimmed_bytes(snapshot));
  for (const auto& segment : snapshot.sealed()) {
    auto size_bytes = context.stream->disk.size_bytes(segment->path());
    const std::optional<Stub> stub =
        SLUICE_TRY(context.source->read_stub(context.partition, segment->name()));
    const bool is_local = size_bytes.has_value();
    std::uint64_t bytes = stub && !is_local ? stub->log_bytes : SLUICE_TRY(std::move(size_bytes));
    bytes -= std::min(bytes, std::exchange(trimmed, 0));
    info.bytes += bytes;
    info.local_bytes += is_local ? bytes : 0;
    info.archived_bytes += stub ? bytes : 0;
    if (stub && segment->base_offset() <= info.archived_offset) {
      info.archived_offset = snapshot.stretch_at(segment->base_offset()).end_offset;
    }
  }
  info.bytes -= std::min(info.bytes, trimmed);
  info.local_bytes -= std::min(info.local_bytes, trimmed);
  return info;
}

}  // namespace

Result<StreamInfo> describe_stream(const StreamLog& log) {
  StreamInfo info;
  for (const auto& partition : log.partitions()) {
    info.partitions.push_back(SLUICE_TRY(partition->with_snapshot(
        [&](const Snapshot& snapshot) { return describe_partition(*partition, snapshot); })));
    const ProducerTable producers = SLUICE_TRY(partition->producers());
    for (const auto& [name, mark] : producers) {
      info.producers.push_back({name, partition->partition(), mark.publishing_id, mark.token});
    }
  }
  std::ranges::stable_sort(info.producers, {}, &ProducerMark::name);
  return info;
}

}  // namespace sluice::engine
