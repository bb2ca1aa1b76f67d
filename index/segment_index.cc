#include "index/segment_index.h"

#include <algorithm>
#include <limits>
#include <string>

namespace sluice::index {
namespace {

std::uint64_t end_offset_of(const Page& page) { return page.summary().end.offset; }

}  // namespace

SegmentIndex::SegmentIndex(Generation generation, Boundary start)
    : generation_(generation), start_(start), stored_summary_{.end = start} {}

io::Result<bool> SegmentIndex::load_directory(io::File& file) {
  if (!SLUICE_TRY(has_valid_header(file, generation_))) return false;
  const auto entries = SLUICE_TRY(read_directory(file, generation_, start_));
  if (!entries) return false;
  if (entries->empty()) return true;
  // The last page may not be full, and then a writer would replace it: it is read now.
  for (const DirectoryEntry& entry : std::span(*entries).first(entries->size() - 1)) adopt(entry);
  SLUICE_TRY(load_pages(file));
  return end() == entries->back().summary.end;
}

io::Result<> SegmentIndex::load_pages(io::File& file,
                                      const std::function<void(const Page&)>& on_page) {
  if (last_stored().end_position == kFirstPagePosition &&
      !SLUICE_TRY(has_valid_header(file, generation_))) {
    return {};
  }
  Page page;
  while (true) {
    const DirectoryEntry last = last_stored();
    const auto end_position =
        SLUICE_TRY(read_page(file, generation_, last.end_position, last.summary.end, 0, page));
    if (!end_position) return {};
    if (on_page) on_page(page);
    if (!page.full()) break;
    adopt({page.summary(), *end_position});
  }
  const std::scoped_lock lock(mutex_);
  if (recent_.empty()) recent_.push_back(std::move(page));
  return {};
}

void SegmentIndex::append(const Page& runs) {
  const std::scoped_lock lock(mutex_);
  if (recent_.empty() || recent_.back().full()) recent_.emplace_back(runs.start());
  recent_.back().append(runs);
}

bool SegmentIndex::has_page_to_store(std::uint64_t flushed_offset) const {
  const std::scoped_lock lock(mutex_);
  return !recent_.empty() && recent_.front().full() &&
         end_offset_of(recent_.front()) <= flushed_offset;
}

io::Result<> SegmentIndex::store(io::File& file, std::uint64_t flushed_offset) {
  if (last_stored().end_position == kFirstPagePosition) {
    SLUICE_TRY(file.write(0, encode_header(generation_)));
  }
  std::string bytes;
  while (has_page_to_store(flushed_offset)) {
    const std::uint64_t position = last_stored().end_position;
    Summary summary;
    {
      const std::scoped_lock lock(mutex_);
      bytes.clear();
      encode_page(recent_.front(), generation_, bytes);
      summary = recent_.front().summary();
    }
    SLUICE_TRY(file.write(position, bytes));
    adopt({summary, position + bytes.size()});
  }
  return {};
}

io::Result<> SegmentIndex::store_all(io::File& file) {
  SLUICE_TRY(store(file, std::numeric_limits<std::uint64_t>::max()));
  const std::uint64_t position = last_stored().end_position;
  std::string bytes;
  {
    const std::scoped_lock lock(mutex_);
    std::vector<DirectoryEntry> entries = stored_;
    for (const Page& page : recent_) {
      encode_page(page, generation_, bytes);
      entries.push_back({page.summary(), position + bytes.size()});
    }
    encode_directory(entries, generation_, bytes);
  }
  SLUICE_TRY(file.write(position, bytes));
  return file.truncate(position + bytes.size());
}

std::optional<SegmentIndex::Found> SegmentIndex::look_up(std::uint64_t offset,
                                                         const TimeBounds& times,
                                                         Page& into) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::upper_bound(
      stored_, offset, {}, [](const DirectoryEntry& each) { return each.summary.end.offset; });
  if (entry != stored_.end()) {
    const DirectoryEntry before = entry == stored_.begin()
                                      ? DirectoryEntry{{.end = start_}, kFirstPagePosition}
                                      : *std::prev(entry);
    return Found{before.summary.end, entry->summary,
                 io::ByteRange{before.end_position, entry->end_position - before.end_position}};
  }
  const auto page = std::ranges::upper_bound(recent_, offset, {}, end_offset_of);
  if (page == recent_.end()) return std::nullopt;
  if (times.admits(page->summary())) into.assign_from(*page, offset);
  return Found{page->start(), page->summary(), std::nullopt};
}

io::Result<bool> SegmentIndex::read(io::File& file, const Found& found, Page& into) const {
  return SLUICE_TRY(read_page(file, generation_, found.stored->position, found.start,
                              found.stored->size_bytes, into))
             .has_value() &&
         into.summary().end == found.summary.end;
}

std::optional<std::string> SegmentIndex::notes_in_memory(Boundary start) const {
  const std::scoped_lock lock(mutex_);
  const auto page = std::ranges::upper_bound(recent_, start.offset, {}, end_offset_of);
  if (page == recent_.end() || page->start() != start) return std::nullopt;
  return std::string(page->notes());
}

Summary SegmentIndex::summary() const {
  const std::scoped_lock lock(mutex_);
  Summary total = stored_summary_;
  for (const Page& page : recent_) total.extend(page.summary());
  return total;
}

std::size_t SegmentIndex::memory_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::size_t total_bytes = stored_.size() * sizeof(DirectoryEntry);
  for (const Page& page : recent_) total_bytes += page.counts().body_bytes();
  return total_bytes;
}

DirectoryEntry SegmentIndex::last_stored() const {
  const std::scoped_lock lock(mutex_);
  return stored_.empty() ? DirectoryEntry{stored_summary_, kFirstPagePosition} : stored_.back();
}

// Whoever builds pages from the same runs cuts them at the same places. If damage has made a
// difference after all, the pages in memory are dropped, and their runs are appended again.
void SegmentIndex::adopt(const DirectoryEntry& entry) {
  const std::scoped_lock lock(mutex_);
  stored_.push_back(entry);
  stored_summary_.extend(entry.summary);
  if (!recent_.empty() && recent_.front().summary().end == entry.summary.end) {
    recent_.pop_front();
  } else {
    recent_.clear();
  }
}

}  // namespace sluice::index
