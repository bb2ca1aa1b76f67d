#include "engine/segment/run_ids.h"

#include <algorithm>
#include <limits>

#include "engine/base/file_window.h"

namespace sluice::engine {
namespace {

// They are in the chunk that follows the run's records, or its empty chunk.
Result<RunIds> ids_of_run(FileWindow& window, ChunkSeed seed, const index::RunEntry& run,
                          std::span<const index::ChunkEntry> chunks) {
  std::uint64_t position = run.position + (chunks.empty() ? chunk_bytes(0) : 0);
  for (const index::ChunkEntry& chunk : chunks) {
    position = std::max(position, run.position + chunk.position_in_run + chunk.size_bytes);
  }
  const auto header = peek_chunk(SLUICE_TRY(window.view(position, sizeof(ChunkHeader))));
  if (!header || header->kind != ChunkKind::kPublishingIds ||
      header->run.first_offset != run.first_offset) {
    return RunIds();
  }
  const std::optional<Chunk> chunk =
      parse_chunk(SLUICE_TRY(window.view(position, chunk_bytes(header->stored_bytes))), seed);
  RunIds ids;
  return chunk && parse_run_ids(chunk->payload, run.first_offset, ids) ? ids : RunIds();
}

}  // namespace

Result<std::uint64_t> read_run_ids(OpenSegment& segment, std::uint64_t from_offset,
                                   const std::function<bool(RunIds&)>& visit) {
  index::Page page;
  const auto found = segment.index()->look_up(from_offset, {}, page);
  if (!found) return std::numeric_limits<std::uint64_t>::max();
  if (!found->summary.has_notes()) return found->summary.end.offset;
  if (found->stored) SLUICE_TRY(segment.read_page(*found, page));

  const SegmentFile& file = segment.file();
  std::optional<FileWindow> window;
  for (std::size_t number = page.run_at(from_offset); number < page.runs().size(); ++number) {
    const index::RunEntry& run = page.runs()[number];
    const auto chunks = page.chunks_of(number);
    // Reading ahead pays only where the runs are small.
    if (!window || chunks.size() > 1) {
      window.emplace(*file.file, found->summary.end.position, file.bad_blocks);
    }
    RunIds ids = SLUICE_TRY(ids_of_run(*window, file.seed, run, chunks));
    if (!visit(ids)) return run.end_offset();
  }
  return found->summary.end.offset;
}

}  // namespace sluice::engine
