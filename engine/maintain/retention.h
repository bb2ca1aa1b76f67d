// Moving a partition's first offset on. All of it blocks.
#pragma once

#include <cstdint>
#include <memory>

#include "engine/partition/stream_log.h"
#include "engine/read/read_pool.h"

namespace sluice::engine {

// Hides the records before `offset`, as far as they are flushed, durably, and deletes the sealed
// segments that hold no others.
Result<> trim_partition(PartitionLog& log, std::uint64_t offset);

enum class Counted { kAllSegments, kSealedSegments };

// Drops the oldest sealed segments until the partition's files take no more than `max_bytes`,
// and deletes any that hold only trimmed records.
Result<> trim_to_size(PartitionLog& log, std::optional<std::uint64_t> max_bytes,
                      Counted counted = Counted::kAllSegments);

// Times here are by the stream's AgeClock.
struct AgeCut {
  std::uint64_t offset = 0;  // Every record before this has expired.
  // If known, no record from there on was appended before this.
  std::optional<std::int64_t> oldest_kept_ns;
};

Result<AgeCut> find_age_cut(const std::shared_ptr<StreamLog>& log, ReadPool& pool,
                            std::uint32_t partition, const AgeClock::Reading& now,
                            std::chrono::nanoseconds max_age);

// How many records the limits of `config` would remove now.
Result<std::uint64_t> count_removable(const std::shared_ptr<StreamLog>& log, ReadPool& pool,
                                      const StreamConfig& config);

// On a disk that is nearly full, gives back the blocks of the trimmed records that still share a
// segment with others, which would otherwise wait until all of it can go.
Result<> free_trimmed_blocks_if_tight(PartitionLog& log);

}  // namespace sluice::engine
