#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "index/index_file.h"
#include "index/page.h"
#include "index/query.h"
#include "io/disk.h"

namespace sluice::index {

// The index of one segment. Full pages that are in the index file stay there, and only their
// summaries are in memory; the pages after those are in memory whole.
// Threads: one caller at a time loads, one appends and one stores, beside any number that look up.
// No lock is held during I/O.
class SegmentIndex {
 public:
  // A page that look_up found.
  struct Found {
    Boundary start;
    Summary summary;
    std::optional<io::ByteRange> stored;  // Where to read it; empty if it was in memory.
  };

  SegmentIndex(Generation generation, Boundary start);

  // Reads the file's directory. False if it has none that can be trusted. Only on an empty index.
  io::Result<bool> load_directory(io::File& file);
  // Reads and checks the pages that follow those known to be in the file, up to the first bad one.
  io::Result<> load_pages(io::File& file, const std::function<void(const Page&)>& on_page = {});

  // `runs` start at end().
  void append(const Page& runs);

  // Whether store() has a full page to write.
  bool has_page_to_store(std::uint64_t flushed_offset) const;
  // Writes the full pages that are flushed. An entry here proves to recovery that its run was.
  io::Result<> store(io::File& file, std::uint64_t flushed_offset);
  // Writes everything, and the directory. All runs must be flushed. More may be appended later.
  io::Result<> store_all(io::File& file);

  // The first page that ends after `offset`. If it is in memory and `times` admits it, its runs
  // from `offset` on are copied to `into`.
  std::optional<Found> look_up(std::uint64_t offset, const TimeBounds& times, Page& into) const;
  // False if the page is no longer what the directory says.
  io::Result<bool> read(io::File& file, const Found& found, Page& into) const;
  // The notes of the page in memory that starts at `start`, if it still is there.
  std::optional<std::string> notes_in_memory(Boundary start) const;

  Boundary start() const { return start_; }
  Boundary end() const { return summary().end; }
  Summary summary() const;
  std::size_t memory_bytes() const;

 private:
  DirectoryEntry last_stored() const;
  void adopt(const DirectoryEntry& entry);

  const Generation generation_;
  const Boundary start_;

  mutable std::mutex mutex_;
  std::vector<DirectoryEntry> stored_;
  Summary stored_summary_;
  std::deque<Page> recent_;
};

}  // namespace sluice::index
