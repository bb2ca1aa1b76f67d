#include "engine/maintain/stale_codec.h"

#include <algorithm>
#include <limits>
#include <string>

#include "engine/base/file_window.h"

namespace sluice::engine {

Result<bool> has_stale_codec(OpenSegment& segment, Codec codec) {
  const SegmentFile& file = segment.file();
  bool is_stale = false;
  Codecs codecs;
  std::string compressed;
  const auto try_run = [&](const index::RunEntry& run,
                           std::span<const index::ChunkEntry> chunks) -> Result<> {
    if (is_stale || chunks.empty()) return {};
    const index::ChunkEntry largest = std::ranges::max(chunks, {}, &index::ChunkEntry::size_bytes);
    const std::uint64_t position = run.position + largest.position_in_run;
    FileWindow window(*file.file, position + largest.size_bytes);
    const auto chunk =
        parse_chunk(SLUICE_TRY(window.view(position, largest.size_bytes)), file.seed);
    if (!chunk || chunk->header.codec == codec) return {};
    compressed.resize(max_compressed_bytes(chunk->payload.size()));
    is_stale = chunk->header.codec != Codec::kNone ||
               codecs.compress(codec, chunk->payload, compressed).has_value();
    return {};
  };
  SLUICE_TRY(segment.for_each_run(
      0, std::numeric_limits<std::uint64_t>::max(),
      [&](const index::SegmentIndex::Found& /*page*/) { return !is_stale; }, try_run));
  return is_stale;
}

}  // namespace sluice::engine
