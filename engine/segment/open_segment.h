#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/segment/scanner.h"
#include "engine/segment/segment_file.h"
#include "index/segment_index.h"

namespace sluice::engine {

// A segment that can be read: its file and its index.
// Threads: any but a worker.
class OpenSegment {
 public:
  enum class Trust {
    kClosed,     // As kDirectory, for a segment that ends at the flushed offset and will not grow.
    kDirectory,  // Full pages are checked when they are used.
    kNothing,    // Every page is checked now.
  };

  // In a replica's segment, what proves a run flushed also proves it committed.
  enum class Unproven { kIndexed, kSetAside };

  struct Loaded {
    std::shared_ptr<OpenSegment> segment;
    ScanOutcome scan;
    bool index_was_complete = false;
    // A replica's runs that nothing proves committed. The scan has them, and the index does not.
    std::vector<index::Page> uncommitted;
  };

  // Takes what the index file has, and scans the segment for the rest.
  static Result<Loaded> load(const SegmentContext& context, SegmentFile file, ScanBounds bounds,
                             Trust trust, Unproven unproven = Unproven::kIndexed);

  OpenSegment(const SegmentContext& context, SegmentFile file,
              std::shared_ptr<index::SegmentIndex> index);

  const SegmentFile& file() const { return file_; }
  const std::shared_ptr<index::SegmentIndex>& index() const { return index_; }

  // Reads a page from the index file. A bad one is made again from the segment; the result is
  // false then, and the page may end early if the segment is damaged too.
  Result<bool> read_page(const index::SegmentIndex::Found& found, index::Page& into);
  Result<> rebuild_page(const index::SegmentIndex::Found& found, index::Page& into);

  // Empty if the offset map cannot tell, for whatever reason.
  std::optional<index::OffsetMap::Spot> locate(const index::OffsetMap::Wanted& wanted);

  // Visits the runs that overlap the offsets from `from_offset` up to `end_offset`, in the pages
  // that `wants_page` accepts; if it is empty, in all.
  Result<> for_each_run(std::uint64_t from_offset, std::uint64_t end_offset,
                        const std::function<bool(const index::SegmentIndex::Found&)>& wants_page,
                        const std::function<Result<>(const index::RunEntry&,
                                                     std::span<const index::ChunkEntry>)>& visit);

  // Extends the index over what another process has confirmed. One caller at a time.
  Result<> follow(std::uint64_t confirmed_offset);

  // Visits the producer marks of each page that has any and ends after `from_offset`, until `visit`
  // returns false.
  Result<> for_each_page_of_marks(
      std::uint64_t from_offset,
      const std::function<bool(const index::SegmentIndex::Found&, std::string_view)>& visit);

  // Null if there is none.
  Result<std::shared_ptr<io::File>> index_file();

 private:
  Result<ScanOutcome> index_the_rest(ScanBounds bounds);
  Result<ScanOutcome> index_what_is_proven(ScanBounds bounds, std::vector<index::Page>& rest);

  const std::shared_ptr<SegmentSource> source_;
  const SegmentFile file_;
  const std::shared_ptr<index::SegmentIndex> index_;

  std::mutex mutex_;
  std::shared_ptr<io::File> index_file_;
};

}  // namespace sluice::engine
