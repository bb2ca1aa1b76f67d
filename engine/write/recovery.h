#pragma once

#include <optional>

#include "engine/partition/partition_log.h"
#include "engine/write/write_head.h"

namespace sluice::engine {

// Open and locked.
Result<std::shared_ptr<io::File>> open_segment_for_writing(const SegmentContext& context,
                                                           const SegmentName& name);

enum class AfterRecovery {
  kLeaveClosed,
  kWrite,            // Marks the partition open, durably, so that a crash from now on is noticed.
  kWriteOnceSynced,  // The same, but the caller is to sync the state file before it writes.
};

// Makes a partition's files, its published state and `log` agree, and all of it durable: cuts off a
// torn tail, keeps damage, and begins an epoch if records may have been taken back. With
// `promised`, it follows a failure in this process, and also cuts off all that was not confirmed.
// A replica instead keeps every run that it has promised, and shows only the committed ones.
// It can fail, or be cut short, at any step and be run again. It blocks.
Result<WriteHead> recover_partition(PartitionLog& log, const std::optional<Promised>& promised,
                                    AfterRecovery after);

}  // namespace sluice::engine
