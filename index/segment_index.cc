#include "index/segment_index.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string>

namespace sluice::index {
namespace {

std::uint64_t end_offset_of(const Page& page) { return page.summary().end.offset; }

std::uint64_t stored_end_offset_of(const std::shared_ptr<const StoredPage>& page) {
  return page->summary.end.offset;
}

}  // namespace

SegmentIndex::SegmentIndex(Generation generation, Boundary start, std::size_t page_limit_bytes)
    : generation_(generation),
      start_(start),
      page_limit_bytes_(page_limit_bytes),
      stored_summary_{.end = start} {}

io::Result<bool> SegmentIndex::load_directory(io::File& file,
                                              std::optional<std::uint64_t> final_offset) {
  const auto pages = SLUICE_TRY(read_directory(file, generation_, start_));
  if (!pages) return false;
  if (pages->empty()) return true;
  for (const auto& page : std::span(*pages).first(pages->size() - 1)) adopt(page);
  if (pages->back()->summary.end.offset == final_offset) {
    adopt(pages->back());
  } else {
    // The last page may not be full, and then a writer would replace it: it is read now.
    SLUICE_TRY(load_pages(file));
  }
  return end() == pages->back()->summary.end;
}

io::Result<> SegmentIndex::load_pages(io::File& file,
                                      const std::function<void(const Page&)>& on_page) {
  return load(file, /*check_full_pages=*/true, on_page);
}

io::Result<> SegmentIndex::load_outlines(io::File& file) {
  return load(file, /*check_full_pages=*/false, {});
}

io::Result<> SegmentIndex::load(io::File& file, bool check_full_pages,
                                const std::function<void(const Page&)>& on_page) {
  if (after_stored().first == kFirstPagePosition &&
      !SLUICE_TRY(has_valid_header(file, generation_))) {
    return {};
  }
  Page page;
  while (true) {
    const auto [position, start] = after_stored();
    auto stored = SLUICE_TRY(StoredPage::find(file, generation_, position, start));
    if (!stored || (!stored->is_full() && end() != start)) return {};
    if (check_full_pages || !stored->is_full()) {
      if (!SLUICE_TRY(stored->read_whole(file, page))) return {};
      if (on_page) on_page(page);
    }
    if (!stored->is_full()) break;
    adopt(std::make_shared<const StoredPage>(*std::move(stored)));
  }
  const std::scoped_lock lock(mutex_);
  if (recent_.empty()) recent_.push_back(std::move(page));
  return {};
}

void SegmentIndex::append(const Page& runs) {
  const std::scoped_lock lock(mutex_);
  if (recent_.empty() || recent_.back().full(page_limit_bytes_)) recent_.emplace_back(runs.start());
  recent_.back().append(runs);
}

bool SegmentIndex::has_page_to_store(std::uint64_t flushed_offset) const {
  const std::scoped_lock lock(mutex_);
  return !recent_.empty() && recent_.front().full(page_limit_bytes_) &&
         end_offset_of(recent_.front()) <= flushed_offset;
}

io::Result<> SegmentIndex::store(io::File& file, std::uint64_t flushed_offset) {
  if (after_stored().first == kFirstPagePosition) {
    SLUICE_TRY(file.write(0, encode_header(generation_)));
  }
  while (has_page_to_store(flushed_offset)) {
    std::string bytes;
    auto stored = std::make_shared<const StoredPage>(StoredPage::encode(
        *first_recent_page(), /*full=*/true, generation_, after_stored().first, bytes));
    SLUICE_TRY(file.write(stored->position, bytes));
    adopt(std::move(stored));
  }
  return {};
}

io::Result<> SegmentIndex::store_flushed(io::File& file, std::uint64_t flushed_offset) {
  SLUICE_TRY(store(file, flushed_offset));
  const std::optional<Page> page = first_recent_page();
  if (!page || end_offset_of(*page) > flushed_offset) return {};
  std::string bytes;
  const std::uint64_t position = after_stored().first;
  StoredPage::encode(*page, /*full=*/false, generation_, position, bytes);
  return file.write(position, bytes);
}

io::Result<> SegmentIndex::store_all(io::File& file) {
  SLUICE_TRY(store(file, std::numeric_limits<std::uint64_t>::max()));
  const std::uint64_t position = after_stored().first;
  std::string bytes;
  Directory pages = stored_pages_and_recent_census().first;
  if (const std::optional<Page> last = first_recent_page()) {
    pages.push_back(std::make_shared<const StoredPage>(
        StoredPage::encode(*last, /*full=*/false, generation_, position, bytes)));
  }
  encode_directory(pages, generation_, bytes);
  SLUICE_TRY(file.write(position, bytes));
  return file.truncate(position + bytes.size());
}

std::optional<SegmentIndex::Found> SegmentIndex::look_up(std::uint64_t offset,
                                                         const TimeBounds& times, Page& into,
                                                         std::span<const Term> terms) const {
  const std::scoped_lock lock(mutex_);
  const auto stored = std::ranges::upper_bound(stored_, offset, {}, stored_end_offset_of);
  if (stored != stored_.end()) return Found{(*stored)->start, (*stored)->summary, *stored};
  const auto page = std::ranges::upper_bound(recent_, offset, {}, end_offset_of);
  if (page == recent_.end()) return std::nullopt;
  if (times.admits(page->summary())) into.assign_from(*page, offset, terms);
  return Found{page->start(), page->summary(), nullptr};
}

std::uint64_t SegmentIndex::page_start_at(std::uint64_t offset) const {
  const std::scoped_lock lock(mutex_);
  const auto stored = std::ranges::upper_bound(stored_, offset, {}, stored_end_offset_of);
  if (stored != stored_.end()) return (*stored)->start.offset;
  const auto page = std::ranges::upper_bound(recent_, offset, {}, end_offset_of);
  if (page != recent_.end()) return page->start().offset;
  return recent_.empty() ? stored_summary_.end.offset : end_offset_of(recent_.back());
}

std::optional<OffsetMap::Spot> SegmentIndex::locate_in_memory(
    const OffsetMap::Wanted& wanted) const {
  const std::scoped_lock lock(mutex_);
  const auto page = std::ranges::upper_bound(recent_, wanted.from_offset, {}, end_offset_of);
  return page == recent_.end() ? std::nullopt : page->offset_map().locate(wanted);
}

Directory SegmentIndex::stored_pages_after(std::uint64_t offset, std::size_t max_count) const {
  const std::scoped_lock lock(mutex_);
  const auto first = std::ranges::upper_bound(stored_, offset, {}, stored_end_offset_of);
  return {first, std::ranges::next(first, static_cast<std::ptrdiff_t>(max_count), stored_.end())};
}

std::pair<Directory, Census> SegmentIndex::stored_pages_and_recent_census() const {
  const std::scoped_lock lock(mutex_);
  Census census;
  for (const Page& page : recent_) census.merge(page.census());
  return {stored_, std::move(census)};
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
  std::size_t total_bytes = 0;
  for (const auto& page : stored_) {
    total_bytes += sizeof *page + page->first_terms.size() * sizeof(Term);
  }
  for (const Page& page : recent_) total_bytes += page.memory_bytes();
  return total_bytes;
}

std::pair<std::uint64_t, Boundary> SegmentIndex::after_stored() const {
  const std::scoped_lock lock(mutex_);
  return {stored_.empty() ? kFirstPagePosition : stored_.back()->end_position, stored_summary_.end};
}

std::optional<Page> SegmentIndex::first_recent_page() const {
  const std::scoped_lock lock(mutex_);
  return recent_.empty() ? std::nullopt : std::optional(recent_.front());
}

// Whoever builds pages from the same runs cuts them at the same places. If damage has made a
// difference after all, the pages in memory are dropped, and their runs are appended again.
void SegmentIndex::adopt(std::shared_ptr<const StoredPage> page) {
  const std::scoped_lock lock(mutex_);
  stored_summary_.extend(page->summary);
  stored_.push_back(std::move(page));
  if (!recent_.empty() && recent_.front().summary().end == stored_summary_.end) {
    recent_.pop_front();
  } else {
    recent_.clear();
  }
}

}  // namespace sluice::index
