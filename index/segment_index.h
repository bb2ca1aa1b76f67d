#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "index/index_file.h"
#include "index/page.h"
#include "index/query.h"
#include "io/disk.h"

namespace sluice::index {

// The index of one segment. Full pages that are in the index file stay there, and only their
// outlines are in memory; the pages after those are in memory whole.
// Threads: one caller at a time loads, one appends and one stores, beside any number that look up.
// No lock is held during I/O.
class SegmentIndex {
 public:
  // A page that look_up found.
  struct Found {
    Boundary start;
    Summary summary;
    std::shared_ptr<const StoredPage> stored;  // Null if it was in memory.
  };

  // `page_limit_bytes` is for Page::full, and is the same for all who index the segment.
  SegmentIndex(Generation generation, Boundary start,
               std::size_t page_limit_bytes = Page::kLargestBytes);

  // Reads the file's directory. False if it has none that can be trusted. Only on an empty index.
  // If it ends at `final_offset`, no run is to be appended, so no page is read.
  io::Result<bool> load_directory(io::File& file, std::optional<std::uint64_t> final_offset = {});
  // Reads and checks the pages that follow those known to be in the file, up to the first bad one.
  io::Result<> load_pages(io::File& file, const std::function<void(const Page&)>& on_page = {});
  // The same, but of a full page it checks only the outline.
  io::Result<> load_outlines(io::File& file);

  // `runs` start at end().
  void append(const Page& runs);

  // Whether store() has a full page to write.
  bool has_page_to_store(std::uint64_t flushed_offset) const;
  // Writes the full pages that are flushed. An entry here proves to recovery that its run was.
  io::Result<> store(io::File& file, std::uint64_t flushed_offset);
  // As store(), and also the last page if it is flushed, so that others need not scan its runs.
  io::Result<> store_flushed(io::File& file, std::uint64_t flushed_offset);
  // Writes everything, and the directory. All runs must be flushed. More may be appended later.
  io::Result<> store_all(io::File& file);

  // The first page that ends after `offset`. If it is in memory and `times` admits it, its runs
  // from `offset` on are copied to `into`, with the postings of `terms`.
  std::optional<Found> look_up(std::uint64_t offset, const TimeBounds& times, Page& into,
                               std::span<const Term> terms = {}) const;
  // Where that page starts, or the end if there is none.
  std::uint64_t page_start_at(std::uint64_t offset) const;
  // Empty unless a page in memory can tell.
  std::optional<OffsetMap::Spot> locate_in_memory(const OffsetMap::Wanted& wanted) const;
  // The first `max_count` pages in the file that end after `offset`.
  Directory stored_pages_after(std::uint64_t offset, std::size_t max_count) const;
  // The pages that are in the file, and the census of the others.
  std::pair<Directory, Census> stored_pages_and_recent_census() const;
  // The notes of the page in memory that starts at `start`, if it still is there.
  std::optional<std::string> notes_in_memory(Boundary start) const;

  Boundary start() const { return start_; }
  Boundary end() const { return summary().end; }
  Summary summary() const;
  std::size_t memory_bytes() const;
  // Of the runs after the last full page in the file.
  std::uint64_t unstored_log_bytes() const {
    return end().position - after_stored().second.position;
  }

 private:
  // Where the next page goes in the file, and where it starts.
  std::pair<std::uint64_t, Boundary> after_stored() const;
  io::Result<> load(io::File& file, bool check_full_pages,
                    const std::function<void(const Page&)>& on_page);
  // A copy, so that it can be encoded without the lock.
  std::optional<Page> first_recent_page() const;
  void adopt(std::shared_ptr<const StoredPage> page);

  const Generation generation_;
  const Boundary start_;
  const std::size_t page_limit_bytes_;

  mutable std::mutex mutex_;
  Directory stored_;
  Summary stored_summary_;
  std::deque<Page> recent_;
};

}  // namespace sluice::index
