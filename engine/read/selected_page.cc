#include "engine/read/selected_page.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace sluice::engine {
namespace {

// With more, the whole page is about as cheap.
constexpr std::size_t kMaxEntriesReadAlone = 8;
constexpr std::size_t kPagesOfPostingsAhead = 16;
constexpr std::size_t kMaxBodiesAhead = 8;

// What is fetched with an archived index's first page is the same part of its others.
template <typename ReadAhead>
void ask_first_pages(std::span<const std::shared_ptr<OpenSegment>> segments, ReadAhead read_ahead) {
  for (const auto& segment : segments) {
    const index::Directory pages = segment->index()->stored_pages_after(0, 1);
    const auto file = segment->index_file().value_or(nullptr);
    if (file && !pages.empty()) read_ahead(*pages.front(), *file);
  }
}

}  // namespace

Result<bool> SelectedPage::select(Segment& segment, OpenSegment& open,
                                  const index::SegmentIndex::Found& found, index::Query& query,
                                  Need need) {
  chunks_left_out = 0;
  const bool goes_on =
      std::exchange(last_end_offset_, found.summary.end.offset) == found.start.offset;
  if (!found.stored) {
    query.select(page, wanted);
    return true;
  }
  const index::StoredPage& stored = *found.stored;
  const auto file = SLUICE_TRY(open.index_file());
  const index::Directory later =
      postings_ahead_.advance(open, stored, goes_on ? kPagesOfPostingsAhead : 0);
  const std::size_t bodies_before = goes_on ? bodies_in_a_row_ : 0;
  bodies_in_a_row_ = 0;
  io::Result<> archive_fault;
  const index::Pruner::ReadPostings read_postings = [&](std::span<const index::Term> terms,
                                                        std::vector<index::Posting>& into) {
    return archive_fault &&
           read_postings_of({segment, file.get(), stored, later}, terms, into, archive_fault);
  };

  const auto fetch_entries_ahead = [&] {
    ask_first_pages(archived_ahead, std::mem_fn(&index::StoredPage::read_entries_ahead));
  };

  const bool prunes = !query.pruner.is_idle();
  // After a page with many matches, the postings are unlikely to save reading this one's body.
  if (need == Need::kWantedChunks && prunes && bodies_before == 0 && file &&
      !stored.is_version_1() && !stored.summary.has_loss()) {
    std::vector<std::uint8_t> by_outline(stored.counts.chunks, 1);
    query.pruner.narrow(stored, read_postings, by_outline);
    SLUICE_TRY(archive_fault);
    if (index::next_wanted(by_outline, 0) == by_outline.size()) return false;
    // A key is seldom in the next segments too.
    if (query.pruner.key_terms().empty()) fetch_entries_ahead();
    if (SLUICE_TRY(read_few_entries(*file, stored, by_outline))) return true;
  }
  fetch_entries_ahead();
  const bool has_entries = !prunes && file && SLUICE_TRY(stored.read_entries(*file, page));
  if (!has_entries && !SLUICE_TRY(open.read_page(found, page))) segment.report_bad_index();
  query.select(page, wanted, read_postings);
  SLUICE_TRY(archive_fault);
  if (prunes && std::cmp_less_equal(std::ranges::count(wanted, 1), kMaxEntriesReadAlone))
    return true;
  bodies_in_a_row_ = bodies_before + 1;
  const std::size_t bodies_ahead = file ? std::min(3 * bodies_before, kMaxBodiesAhead) : 0;
  for (const auto& next : bodies_ahead_.advance(open, stored, bodies_ahead)) {
    prunes ? next->read_body_ahead(*file) : next->read_entries_ahead(*file);
  }
  return true;
}

// Without its postings a page only prunes less, so a fault here is no error. But the archive's
// would only be met again.
bool SelectedPage::read_postings_of(const PostingsSource& source,
                                    std::span<const index::Term> terms,
                                    std::vector<index::Posting>& into,
                                    io::Result<>& archive_fault) const {
  ask_first_pages(archived_ahead, [&](const index::StoredPage& first, io::File& its_file) {
    first.read_postings_ahead(its_file, terms);
  });
  const io::Result<bool> intact =
      source.file != nullptr ? source.page.read_postings(*source.file, terms, into) : false;
  if (!intact && source.file->is_remote()) {
    archive_fault = std::unexpected(intact.error());
    return false;
  }
  if (!intact.value_or(false)) {
    source.segment.report_bad_index();
    return false;
  }
  for (const auto& each : source.later) each->read_postings_ahead(*source.file, terms);
  return true;
}

index::Directory SelectedPage::Horizon::advance(OpenSegment& open, const index::StoredPage& stored,
                                                std::size_t count) {
  if (std::exchange(generation_, stored.generation) != stored.generation) end_offset_ = 0;
  index::Directory later = open.index()->stored_pages_after(stored.summary.end.offset, count);
  std::erase_if(later, [&](const auto& each) { return each->summary.end.offset <= end_offset_; });
  if (!later.empty()) end_offset_ = later.back()->summary.end.offset;
  return later;
}

Result<bool> SelectedPage::read_few_entries(io::File& file, const index::StoredPage& stored,
                                            std::span<const std::uint8_t> by_outline) {
  std::vector<std::uint32_t> numbers;
  for (std::size_t number = 0;
       (number = index::next_wanted(by_outline, number)) < by_outline.size(); ++number) {
    numbers.push_back(static_cast<std::uint32_t>(number));
  }
  if (numbers.size() > kMaxEntriesReadAlone || numbers.size() == by_outline.size() ||
      !SLUICE_TRY(stored.read_some_chunks(file, numbers, page))) {
    return false;
  }
  wanted.assign(numbers.size(), 1);
  chunks_left_out = static_cast<std::uint32_t>(by_outline.size() - numbers.size());
  return true;
}

}  // namespace sluice::engine
