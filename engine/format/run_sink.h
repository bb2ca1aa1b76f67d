// The one way that runs get into a segment, whether they are appended or rewritten.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/run_content.h"
#include "engine/format/run_encoder.h"
#include "engine/format/run_indexer.h"
#include "engine/format/segment_header.h"

namespace sluice::engine {

// Where a segment's runs end.
struct Tail {
  index::Boundary end;
  // The bytes of the last block up to `end`, for writing that block again.
  std::string block;

  std::uint64_t block_position() const { return end.position - block.size(); }
};

// Where a run starts.
enum class Packing {
  // Right after the last one. Their shared block is written again, so it must not be in flight.
  kShareLastBlock,
  kStartNextBlock,
};

// What a run says about itself, beyond its records and its place.
struct RunStamp {
  std::uint32_t offset_count = 0;
  std::uint32_t epoch = 0;
  std::int64_t append_time_ns = 0;
  std::uint64_t flushed_offset = 0;
  std::string_view stored_ids;
};

// Whole blocks that the caller is to write to the segment's file.
struct PlacedRun {
  std::uint64_t position = 0;
  std::span<char> blocks;
  index::Page page;  // The run's index entries.
};

struct PlacedCopies {
  std::uint64_t position = 0;
  std::span<char> blocks;
  std::vector<index::Page> pages;  // One for each run.
};

// Turns a run into an aligned write at the tail of a segment. It does no I/O, so its caller can
// queue the write or wait for it.
class RunSink {
 public:
  RunSink(const SegmentHeader& header, Tail& tail, std::size_t alignment_bytes)
      : seed_(chunk_seed(header.stream_id, header.partition)),
        generation_(header.generation),
        alignment_bytes_(alignment_bytes),
        tail_(tail) {}

  // Lays the run out, and returns the size of the buffer that place() needs for it.
  std::size_t prepare(RunEncoder& run, const RunStamp& stamp, Codec codec, Packing packing);
  // Fills `buffer`, and moves the tail past the run.
  PlacedRun place(RunEncoder& run, const RunStamp& stamp, std::span<char> buffer);
  // In place of those two, for a draft that `buffer` begins with. It starts in the next block.
  PlacedRun place(RunDraft draft, const RunStamp& stamp, std::span<char> buffer);

  // These two are for runs that another replica has made. The result is empty, and the tail stays,
  // unless they are whole and follow it.
  std::size_t prepare(std::span<const RunContent> runs, Packing packing);
  std::optional<PlacedCopies> place(std::span<const RunContent> runs, RunIndexer& indexer,
                                    std::uint64_t flushed_offset, std::span<char> buffer);

 private:
  std::uint64_t next_frame_position() const;
  // Moves the tail to `end`, and returns the blocks of a buffer that begins at `position`.
  std::span<char> close_blocks(index::Boundary end, std::uint64_t position, std::span<char> buffer);
  std::string_view kept_bytes() const {
    return packing_ == Packing::kShareLastBlock ? tail_.block : std::string_view();
  }

  ChunkSeed seed_;
  index::Generation generation_;
  std::size_t alignment_bytes_;
  Tail& tail_;
  Packing packing_ = Packing::kStartNextBlock;
};

}  // namespace sluice::engine
