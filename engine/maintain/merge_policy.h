// Which segments the background seals early, regroups and merges.
#pragma once

#include <cstdint>

#include "engine/partition/partition_log.h"
#include "sluice/stream.h"

namespace sluice::engine {

// The background leaves this much of the disk free.
inline constexpr std::uint64_t kRoomForAppendsBytes = std::uint64_t{64} << 20;

// Whether regrouping would make its filters, or at least its index, markedly better.
bool has_small_runs(const index::SegmentIndex& index);

// Whether the last segment should be sealed now, so that it can be regrouped.
bool is_worth_sealing_early(const index::SegmentIndex& last, const StreamConfig& config);

// Sealing early leaves small segments. The newest are merged once they come to eight times the
// largest of them, so between 256 KiB and 256 MiB a byte is merged three times at most. What
// compresses well starts smaller and is merged more often, but that is fewer bytes in all.
// Returns the offset from which to merge the sealed segments: their end, if none are due. None
// before `floor_offset` counts.
Result<std::uint64_t> find_merge_start(const Snapshot& snapshot, const StreamConfig& config,
                                       std::int64_t now_age_ns, std::uint64_t floor_offset);

}  // namespace sluice::engine
