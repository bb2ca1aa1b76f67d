// Which segments are next for the archive.
#pragma once

#include <cstdint>

#include "engine/partition/snapshot.h"
#include "sluice/stream.h"

namespace sluice::engine {

// Where the segments begin that are still to be regrouped for the archive. Those before
// `ready_offset` have been, and may be on their way.
Result<std::uint64_t> find_archive_floor(const Snapshot& snapshot, std::uint64_t ready_offset);

struct ArchiveDue {
  // The sealed segments from the floor up to here are to become one object.
  std::uint64_t end_offset = 0;
  // The last segment's records are due as well, so it is to be sealed first.
  bool wants_seal = false;
};

// Segments wait until they come to half a full one, or a record was appended before `cutoff_ns`,
// which is by the AgeClock.
Result<ArchiveDue> find_archive_due(const Snapshot& snapshot, const StreamConfig& config,
                                    std::uint64_t floor_offset, std::int64_t cutoff_ns);

// Whether a read by tag would need markedly fewer requests if it were regrouped.
bool has_runs_too_small_for_archive(const index::SegmentIndex& index);

// Of the first segment that has not left the disk.
std::uint64_t first_local_offset(const Snapshot& snapshot);

}  // namespace sluice::engine
