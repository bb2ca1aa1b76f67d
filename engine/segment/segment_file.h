#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/directory/stream_context.h"
#include "engine/format/run_format.h"
#include "engine/format/segment_header.h"
#include "io/disk.h"

namespace sluice::engine {

// A segment's file, open, with what its header says.
struct SegmentFile {
  static Result<SegmentFile> open(StreamContext& stream, std::uint32_t partition,
                                  std::uint64_t base_offset);
  // Fails if the file is intact but belongs elsewhere, or is of a later version.
  static Result<SegmentFile> from(StreamContext& stream, std::uint32_t partition,
                                  std::uint64_t base_offset, std::shared_ptr<io::File> file);

  index::Boundary start() const {
    return header ? header->start() : index::Boundary{.offset = base_offset};
  }

  // With no header to say, it may have been.
  bool was_rewritten() const { return !header || header->rewritten_end_offset != 0; }

  struct Marks {
    ProducerTable producers;
    bool both_intact = false;
  };
  // The producer marks from before this segment; empty if they cannot be read.
  Result<std::optional<Marks>> read_marks() const;

  std::shared_ptr<io::File> file;
  std::uint32_t partition = 0;
  std::uint64_t base_offset = 0;
  ChunkSeed seed{};
  // Without one, frames and the index cannot be checked, and runs are found by their chunks.
  std::optional<SegmentHeader> header;
  bool both_headers_intact = false;
  BadBlocks bad_blocks = BadBlocks::kFail;
};

// Whether a rewrite is replacing the segment, or was cut short doing so. It may then have no index.
bool is_being_swapped(StreamContext& stream, std::uint32_t partition, std::uint64_t base_offset);

// Adds a notice if a segment does not get direct I/O in the usual blocks.
void note_how_it_is_accessed(StreamContext& stream, const io::File& file);

struct SegmentListing {
  std::vector<std::uint64_t> logs;  // Base offsets, ascending.
  std::vector<std::uint64_t> indexes;
  std::vector<std::uint64_t> merge_marks;
  std::vector<std::uint64_t> merged_logs;  // Replaced by a rewrite, and so not among `logs`.
  bool has_unfinished_files = false;
};

// The base offsets from that of the segment which holds `first_offset`.
std::span<const std::uint64_t> untrimmed(std::span<const std::uint64_t> base_offsets,
                                         std::uint64_t first_offset);

// A partition has no directory until its first append.
Result<SegmentListing> list_segments(StreamContext& stream, std::uint32_t partition);

}  // namespace sluice::engine
