// What the index knows about a segment. These are stored as they lie in memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace sluice::index {

inline constexpr std::int64_t kEarliestNs = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t kLatestNs = std::numeric_limits<std::int64_t>::max();

// A place between two runs: all that is needed to go on reading or writing a segment from there.
struct Boundary {
  std::uint64_t position = 0;  // In the segment's file.
  std::uint64_t offset = 0;    // Of the next record.
  std::uint64_t link = 0;      // What the next run must name as its predecessor; 0 if unknown.
  friend bool operator==(const Boundary&, const Boundary&) = default;
};

struct ChunkEntry {
  static constexpr std::uint16_t kHasUntagged = 1;
  // Stands for records that were already unreadable when the index was made. It has no bytes.
  static constexpr std::uint16_t kLost = 2;
  static constexpr std::uint32_t kPlainBlockBytes = 4096;

  std::int64_t min_time_ns = kLatestNs;
  std::int64_t max_time_ns = kEarliestNs;
  std::uint32_t position_in_run = 0;
  std::uint32_t size_bytes = 0;
  // Its lowest and highest offset, less the run's first.
  std::uint32_t first_delta = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t last_delta = 0;
  std::uint32_t record_count = 0;
  std::uint16_t flags = 0;
  std::uint16_t plain_blocks = 0;  // Its size once decompressed, rounded down.

  bool lost() const { return (flags & kLost) != 0; }
};

// Every record of a chunk has this header, and those that are numbers lie within these bounds.
struct HeaderRange {
  std::uint64_t name_hash = 0;  // As a tag's.
  std::uint64_t chunk = 0;      // Its number in the page.
  std::uint64_t low_bits = 0;   // Of a double.
  std::uint64_t high_bits = 0;

  double low() const { return std::bit_cast<double>(low_bits); }
  double high() const { return std::bit_cast<double>(high_bits); }
};

// Runs follow each other without a gap in offsets: a gap is damage.
struct RunEntry {
  // The offsets of its chunks overlap, so they are put back in order together.
  static constexpr std::uint32_t kInterleaved = 1;

  std::uint64_t first_offset = 0;
  std::uint64_t position = 0;       // Of its first chunk, in the segment's file.
  std::int64_t append_time_ns = 0;  // The latest of its records'.
  std::uint32_t offset_count = 0;
  std::uint32_t epoch = 0;
  std::uint32_t chunks_end = 0;  // Its chunks are those of the page from the last run's up to here.
  std::uint32_t flags = 0;

  std::uint64_t end_offset() const { return first_offset + offset_count; }
  bool interleaved() const { return (flags & kInterleaved) != 0; }
};

// Enough about a stretch of runs to pass over it unread.
struct Summary {
  static constexpr std::uint32_t kHasLoss = 1;
  static constexpr std::uint32_t kHasNotes = 2;
  static constexpr std::uint32_t kHasTags = 4;
  // Some of it was indexed by version 1, and so has no postings, ranges or census.
  static constexpr std::uint32_t kHasOldEntries = 8;

  Boundary end;
  std::uint64_t record_count = 0;
  std::uint32_t chunk_count = 0;
  std::uint32_t run_count = 0;
  std::int64_t min_time_ns = kLatestNs;
  std::int64_t max_time_ns = kEarliestNs;
  std::int64_t append_time_ns = kEarliestNs;  // The latest.
  std::uint32_t epoch = 0;                    // The latest.
  std::uint32_t flags = 0;

  bool has_loss() const { return (flags & kHasLoss) != 0; }
  bool has_tags() const { return (flags & kHasTags) != 0; }
  bool has_notes() const { return (flags & kHasNotes) != 0; }

  bool has_old_entries() const { return (flags & kHasOldEntries) != 0; }

  void extend(const Summary& later) {
    end = later.end;
    record_count += later.record_count;
    chunk_count += later.chunk_count;
    run_count += later.run_count;
    min_time_ns = std::min(min_time_ns, later.min_time_ns);
    max_time_ns = std::max(max_time_ns, later.max_time_ns);
    append_time_ns = std::max(append_time_ns, later.append_time_ns);
    epoch = std::max(epoch, later.epoch);
    flags |= later.flags;
  }
};

static_assert(sizeof(Boundary) == 24 && sizeof(ChunkEntry) == 40 && sizeof(RunEntry) == 40 &&
                  sizeof(Summary) == 72 && sizeof(HeaderRange) == 32,
              "the stored format changed");

}  // namespace sluice::index
