#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/segment/segment.h"
#include "index/query.h"

namespace sluice::engine {

// A page of the index, with a query's answer for each of its chunks.
class SelectedPage {
 public:
  // What `page` must list.
  enum class Need { kWantedChunks, kAllChunks };

  // Reads as little of a stored page as the query needs: its postings may show that it has no
  // match, or that a few entries will do. One in memory is in `page` already.
  // False if it has no match, and then `page` is not filled in.
  // Once it is asked for two pages in a row, it has the same parts of later ones read ahead.
  Result<bool> select(Segment& segment, OpenSegment& open, const index::SegmentIndex::Found& found,
                      index::Query& query, Need need);

  index::Page page;
  std::vector<std::uint8_t> wanted;
  std::uint32_t chunks_left_out = 0;  // Of `page`, since they are not wanted.
  // The segments that come next. What this one's index is asked for is fetched of theirs too.
  std::vector<std::shared_ptr<OpenSegment>> archived_ahead;

 private:
  // How far some part of a segment's pages has been read ahead.
  class Horizon {
   public:
    // Those of the `count` pages after `stored` that it has not yet passed.
    index::Directory advance(OpenSegment& open, const index::StoredPage& stored, std::size_t count);

   private:
    index::Generation generation_{};
    std::uint64_t end_offset_ = 0;
  };

  struct PostingsSource {
    Segment& segment;
    io::File* file;  // Null if it has no index.
    const index::StoredPage& page;
    const index::Directory& later;  // Whose postings are to be read ahead.
  };

  bool read_postings_of(const PostingsSource& source, std::span<const index::Term> terms,
                        std::vector<index::Posting>& into, io::Result<>& archive_fault) const;
  // False if the page needs more than its postings and a few entries.
  Result<bool> read_few_entries(io::File& file, const index::StoredPage& stored,
                                std::span<const std::uint8_t> by_outline);

  std::optional<std::uint64_t> last_end_offset_;
  std::size_t bodies_in_a_row_ = 0;
  Horizon postings_ahead_;
  Horizon bodies_ahead_;
};

}  // namespace sluice::engine
