// Questions about records that offsets alone cannot answer, since rewrites leave gaps.
#pragma once

#include <cstdint>

#include "engine/partition/partition_log.h"

namespace sluice::engine {

// How many confirmed records the partition still holds at or after `from_offset`.
Result<std::uint64_t> count_records(PartitionLog& log, std::uint64_t from_offset);
Result<std::uint64_t> count_records(const Snapshot& snapshot, std::uint64_t from_offset);

// How many of a chunk's records are at or after `from_offset`. If it is damaged, the most it can
// be.
Result<std::uint64_t> count_in_chunk(const SegmentFile& segment, const index::RunEntry& run,
                                     const index::ChunkEntry& chunk, std::uint64_t from_offset);

// The offset of the partition's last record, or its next offset if it has none.
Result<std::uint64_t> last_record_offset(const Snapshot& snapshot);

}  // namespace sluice::engine
