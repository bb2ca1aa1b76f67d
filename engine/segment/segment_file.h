#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/format/run_format.h"
#include "engine/format/segment_header.h"
#include "engine/segment/segment_source.h"
#include "io/disk.h"

namespace sluice::engine {

// A segment's file, open, with what its header says.
struct SegmentFile {
  static Result<SegmentFile> open(const SegmentContext& context, const SegmentName& name);
  // Fails if the file is intact but belongs elsewhere, or is of a later version.
  static Result<SegmentFile> from(const SegmentContext& context, const SegmentName& name,
                                  std::shared_ptr<io::File> file);

  index::Boundary start() const {
    return header ? header->start() : index::Boundary{.offset = name.base_offset};
  }

  // With no header to say, it may have been.
  bool was_rewritten() const { return !header || header->rewritten_end_offset != 0; }

  std::shared_ptr<io::File> file;
  std::uint32_t partition = 0;
  SegmentName name;
  ChunkSeed seed{};
  // Without one, frames and the index cannot be checked, and runs are found by their chunks.
  std::optional<SegmentHeader> header;
  bool both_headers_intact = false;
  BadBlocks bad_blocks = BadBlocks::kFail;
};

// Adds a notice if a segment does not get direct I/O in the usual blocks.
void note_how_it_is_accessed(StreamContext& stream, const io::File& file);

}  // namespace sluice::engine
