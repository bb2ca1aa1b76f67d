// The one place where a partition's files are deleted.
#pragma once

#include "engine/partition/partition_log.h"

namespace sluice::engine {

// Whether sweep would find anything.
bool needs_sweep(const SegmentListing& listing, std::uint64_t first_offset);

// Deletes the segments that lie before the first offset or were merged into another, and indexes
// with no segment. It first makes durable what says that they are unused, so it can be cut short
// anywhere and be run again. The caller holds the partition's structure mutex.
Result<> sweep(PartitionLog& log);

}  // namespace sluice::engine
