#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/format/producer_table.h"
#include "engine/format/segment_header.h"
#include "index/entries.h"
#include "io/disk.h"

namespace sluice::engine {

// Where a segment's runs end.
struct Tail {
  index::Boundary end;
  // The bytes of the last block up to `end`, for writing that block again.
  std::string block;

  std::uint64_t block_position() const { return end.position - block.size(); }
};

// All that is needed to write a partition's next run.
struct WriteHead {
  // Empty if the next run needs a new segment.
  std::optional<SegmentHeader> segment;
  // Null while its descriptor is lent to another partition.
  std::shared_ptr<io::File> file;
  Tail tail;
  std::uint64_t allocated_bytes = 0;  // As far as space has been asked for.
  std::int64_t append_time_ns = index::kEarliestNs;
  std::uint32_t epoch = 0;
  ProducerTable producers;
};

// What a writer has promised, which is what it goes back to after a failure.
struct Promised {
  std::optional<std::uint64_t> segment_base;
  Tail tail;
  std::uint64_t flushed_offset = 0;
};

}  // namespace sluice::engine
