// Reads a segment run by run, and derives its index. Recovery, rebuilding an index, following
// another process and verifying are all this one scan.
//
// | The next run is... | Something proves it flushed | Nothing does                          |
// | whole              | taken                       | taken                                 |
// | not whole          | damage: its intact chunks   | a torn tail, or just the end: the     |
// |                    | are taken, and the scan     | scan stops                            |
// |                    | goes on                     |                                       |
//
// Proof is the caller's `flushed_offset`, or that of any later frame in the file.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "engine/base/file_window.h"
#include "engine/segment/segment_file.h"
#include "index/page.h"

namespace sluice::engine {

struct ScanBounds {
  std::uint64_t flushed_offset = 0;
  std::optional<std::uint64_t> end_offset;  // Where to stop, if it is known.
};

struct ScanOutcome {
  index::Boundary end;                  // Of the last run that was taken.
  std::uint64_t flushed_offset = 0;     // The best proof. Records from `end` up to here are lost.
  std::uint64_t unproven_position = 0;  // Runs from here to `end` are whole, but may be unflushed.
  std::uint64_t torn_bytes = 0;         // From `end` to the last byte that is not zero.
  std::uint64_t runs = 0;
  bool stray_bytes = false;  // Some damage cost no record.
  bool bad_block_after_end = false;

  std::uint64_t next_offset() const { return std::max(end.offset, flushed_offset); }
  bool ends_in_damage() const { return end.offset < flushed_offset; }
};

// Calls `on_run` with a page for each run after `from`. An error from it ends the scan.
Result<ScanOutcome> scan_segment(const SegmentFile& segment, index::Boundary from,
                                 ScanBounds bounds,
                                 const std::function<Result<>(const index::Page&)>& on_run);

}  // namespace sluice::engine
