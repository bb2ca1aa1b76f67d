// A reader works in windows: it plans one from the index, reads it, then decodes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/partition/partition_log.h"
#include "index/query.h"
#include "io/buffer_pool.h"
#include "sluice/reader.h"

namespace sluice::engine {

// Where a reader is in one partition.
struct Place {
  std::uint64_t offset = 0;
  std::uint32_t epoch = 0;
  // Set until the first record within these bounds has been found: the reader starts there.
  std::optional<index::TimeBounds> seek;
  // The records before `offset` have been seen, or were there to see, so they can be taken back.
  bool is_history = true;
  // The reader knows of the tombstones that were dropped before this epoch began.
  std::uint32_t deletions_epoch = 0;
};

struct PlannedChunk {
  index::ChunkEntry entry;
  std::uint64_t run_first_offset = 0;
  std::uint32_t run_epoch = 0;
  bool wanted_for_tags = false;  // As against read only to find a time.
  // No later chunk has an offset below any of this one's or those before it.
  bool ends_group = false;

  // Its bytes are in this extent, this far in, or else in a cached write.
  std::optional<std::size_t> extent;
  std::size_t position_in_extent = 0;
  const char* cached = nullptr;
};

// One read from the device or the archive, into the window's buffer.
struct Extent {
  std::uint64_t position = 0;
  std::size_t size_bytes = 0;
  std::size_t position_in_buffer = 0;
  std::size_t filled_bytes = 0;
  std::shared_ptr<Fetch> fetch;  // While it is on its way from the archive.
};

struct Window {
  std::size_t cursor = 0;
  Place from;
  std::uint64_t end_offset = 0;
  std::optional<Snapshot> planned_from;
  // To read only the first few records of a grouped run, which the offset map finds.
  bool may_pinpoint = false;
  bool is_pinpointed = false;

  // kRecords if it has chunks or only passes over some; otherwise the news in `loss`.
  Slice::Kind kind = Slice::Kind::kRecords;
  Loss loss;
  std::optional<Error> error;

  std::shared_ptr<OpenSegment> segment;
  std::vector<PlannedChunk> chunks;
  std::uint64_t chunks_passed = 0;
  std::vector<Extent> extents;
  std::size_t read_bytes = 0;
  std::size_t cached_bytes = 0;
  std::size_t plain_bytes = 0;  // About what its chunks take once decompressed.
  std::vector<std::shared_ptr<io::Buffer>> cached_writes;

  std::shared_ptr<io::Buffer> buffer;
  std::size_t reads_in_flight = 0;

  bool is_remote() const { return segment && segment->file().file->is_remote(); }
  // The partition's next window cannot be planned until this one is decoded.
  bool holds_up_cursor() const { return from.seek || kind == Slice::Kind::kRewound; }
};

}  // namespace sluice::engine
