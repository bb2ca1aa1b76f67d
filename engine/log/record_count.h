#pragma once

#include <cstdint>

#include "engine/log/partition_log.h"

namespace sluice::engine {

// How many confirmed records the partition still holds at or after `from_offset`.
Result<std::uint64_t> count_records(PartitionLog& log, std::uint64_t from_offset);

}  // namespace sluice::engine
