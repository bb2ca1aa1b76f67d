// Moving a partition's end. It blocks. The partition's worker is paused, and no rewrite is under
// way.
#pragma once

#include <cstdint>
#include <memory>

#include "engine/format/codec.h"
#include "engine/partition/stream_log.h"
#include "engine/read/read_pool.h"

namespace sluice::engine {

// As Stream::truncate. What stays of the last segment is written again with `codec`.
Result<> truncate_partition(const std::shared_ptr<StreamLog>& stream, ReadPool& pool,
                            std::uint32_t partition, std::uint64_t from_offset, Codec codec);

// As Stream::start_at.
Result<> start_partition_at(PartitionLog& log, std::uint64_t offset);

}  // namespace sluice::engine
