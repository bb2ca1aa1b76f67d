// The one place where a partition's files are deleted.
#pragma once

#include "engine/partition/partition_log.h"

namespace sluice::engine {

// Deletes the partition's unused files. It first makes durable what says that they are unused, so
// it can be cut short anywhere and be run again. The caller holds the partition's structure mutex.
Result<> sweep(PartitionLog& log);

}  // namespace sluice::engine
