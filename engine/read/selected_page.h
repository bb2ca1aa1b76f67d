#pragma once

#include <cstdint>
#include <vector>

#include "engine/segment/segment.h"
#include "index/query.h"

namespace sluice::engine {

// A page of the index, with a query's answer for each of its chunks.
struct SelectedPage {
  // What `page` must list.
  enum class Need { kWantedChunks, kAllChunks };

  // Reads as little of a stored page as the query needs: its postings may show that it has no
  // match, or that a few entries will do. One in memory is in `page` already.
  // False if it has no match, and then `page` is not filled in.
  Result<bool> select(Segment& segment, OpenSegment& open, const index::SegmentIndex::Found& found,
                      index::Query& query, Need need);

  index::Page page;
  std::vector<std::uint8_t> wanted;
  std::uint32_t chunks_left_out = 0;  // Of `page`, since they are not wanted.
};

}  // namespace sluice::engine
