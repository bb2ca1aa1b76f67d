#include "index/query.h"

#include <algorithm>

namespace sluice::index {

void Query::select(const Page& page, std::vector<std::uint8_t>& wanted,
                   const Pruner::ReadPostings& stored_postings) {
  const std::span<const ChunkEntry> chunks = page.chunks();
  wanted.assign(chunks.size(), 1);
  pruner.narrow(page, stored_postings, wanted);

  std::size_t number = 0;
  for (const RunEntry& run : page.runs()) {
    for (; number < run.chunks_end; ++number) {
      const ChunkEntry& chunk = chunks[number];
      if (chunk.lost()) wanted[number] = 1;
      if (!times.admits(chunk.min_time_ns, chunk.max_time_ns, run.append_time_ns)) {
        wanted[number] = 0;
      }
    }
  }
}

}  // namespace sluice::index
