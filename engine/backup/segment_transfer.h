// Copying a segment's bytes into a backup or out of it, and checking them where they have landed.
#pragma once

#include <cstdint>
#include <string>

#include "engine/base/progress_meter.h"
#include "engine/segment/segment_file.h"
#include "index/segment_index.h"

namespace sluice::engine {

// Has the file at `path` go on from `from_position` as `source` does up to `end_position`, durably.
// Nothing before that is written again.
Result<> copy_bytes(io::Disk& disk, io::File& source, BadBlocks bad_blocks, const std::string& path,
                    std::uint64_t from_position, std::uint64_t end_position,
                    ProgressMeter& progress);

struct Unreadable {
  std::uint64_t records = 0;
  bool has_stray_bytes = false;
};

// Reads the runs of a copy from the device, from `from` on, and adds them to `index` if there is
// one. Returns how many of the records in `wanted` that they should have cannot be read.
Result<Unreadable> count_unreadable(const SegmentFile& copy, index::Boundary from,
                                    OffsetRange wanted, index::SegmentIndex* index,
                                    ProgressMeter& progress);

}  // namespace sluice::engine
