#include "engine/partition/stream_info.h"

#include <algorithm>

#include "engine/partition/record_count.h"

namespace sluice::engine {
namespace {

// What lies before the run that holds the first offset, in its segment.
Result<std::uint64_t> trimmed_bytes(const Snapshot& snapshot) {
  const std::uint64_t first_offset = snapshot.state.first_offset;
  const auto segment = snapshot.stretch_at(first_offset).segment;
  if (!segment || segment->base_offset() == first_offset) return 0;
  const auto open = SLUICE_TRY(segment->open());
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
  for (const auto& segment : snapshot.sealed()) {
    info.bytes += SLUICE_TRY(log.stream()->disk.size_bytes(segment->path()));
  }
  info.bytes -= std::min(info.bytes, SLUICE_TRY(trimmed_bytes(snapshot)));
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
