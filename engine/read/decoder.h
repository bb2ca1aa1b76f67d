#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/read/condition.h"
#include "engine/read/window.h"
#include "filter/tag_query.h"
#include "index/query.h"
#include "sluice/reader.h"

namespace sluice::engine {

// What the slices of one window keep alive.
struct SliceStorage {
  std::unique_ptr<RecordView[]> views;  // NOLINT(modernize-avoid-c-arrays): never zero-filled.
  std::vector<std::shared_ptr<io::Buffer>> buffers;
  std::unique_ptr<char[]> inflated;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t size_bytes = 0;        // Of all that.
};

struct Decoded {
  std::shared_ptr<SliceStorage> storage;
  std::span<const RecordView> records;  // In offset order.
  std::uint64_t chunks_read = 0;
  std::uint64_t bloom_false_positives = 0;
  std::vector<Loss> losses;                   // By first offset.
  std::optional<std::uint64_t> start_offset;  // If the window was seeking a time, and found it.
};

// Checks the chunks of a window that has been read, filters their records exactly, and puts views
// of them in offset order. No record's bytes are copied, but to decompress them.
class Decoder {
 public:
  // `times` are the filter's own, or narrower only where its condition is false.
  Decoder(const Filter& filter, const index::TimeBounds& times, std::optional<Condition>& condition)
      : wanted_tags_(filter.any_tag, filter.all_tags, filter.untagged),
        wanted_keys_(filter.keys, {}, false),
        times_(times),
        condition_(condition) {}

  Decoded decode(Window& window, std::uint32_t partition);

 private:
  void inflate_chunks(SliceStorage& storage);
  std::optional<std::uint64_t> find_start(const Window& window) const;
  // Returns the end of the views that it wrote, or null if the chunk is malformed.
  RecordView* filter_chunk(const Chunk& chunk, const PlannedChunk& planned, RecordView* to);
  void sort(std::span<RecordView> group);

  const filter::TagQuery wanted_tags_;
  const filter::TagQuery wanted_keys_;
  const index::TimeBounds times_;
  std::optional<Condition>& condition_;

  std::uint64_t first_offset_ = 0;
  std::uint64_t end_offset_ = 0;
  std::uint64_t false_positives_ = 0;
  std::vector<std::optional<Chunk>> chunks_;
  Codecs codecs_;
  TagBuffer tags_;
  std::vector<RecordView> unsorted_;
  std::vector<std::uint64_t> present_;
  std::vector<std::uint32_t> present_before_;
};

}  // namespace sluice::engine
