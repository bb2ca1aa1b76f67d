#include "engine/read/selected_page.h"

namespace sluice::engine {
namespace {

// With more, the whole page is about as cheap.
constexpr std::size_t kMaxEntriesReadAlone = 8;

}  // namespace

Result<bool> SelectedPage::select(Segment& segment, OpenSegment& open,
                                  const index::SegmentIndex::Found& found, index::Query& query,
                                  Need need) {
  chunks_left_out = 0;
  if (!found.stored) {
    query.select(page, wanted);
    return true;
  }
  const index::StoredPage& stored = *found.stored;
  const auto file = SLUICE_TRY(open.index_file());
  // Without its postings a page only prunes less, so a fault here is no error.
  const index::Pruner::ReadPostings read_postings = [&](std::span<const index::Term> terms,
                                                        std::vector<index::Posting>& into) {
    const bool intact = file && stored.read_postings(*file, terms, into).value_or(false);
    if (!intact) segment.report_bad_index();
    return intact;
  };

  std::vector<std::uint8_t> by_outline(stored.counts.chunks, 1);
  if (need == Need::kWantedChunks && !query.pruner.is_idle() && file && !stored.is_version_1() &&
      !stored.summary.has_loss()) {
    query.pruner.narrow(stored, read_postings, by_outline);
    std::vector<std::uint32_t> numbers;
    for (std::uint32_t number = 0; number < by_outline.size(); ++number) {
      if (by_outline[number] != 0) numbers.push_back(number);
    }
    if (numbers.empty()) return false;
    if (numbers.size() <= kMaxEntriesReadAlone && numbers.size() < by_outline.size() &&
        SLUICE_TRY(stored.read_some_chunks(*file, numbers, page))) {
      wanted.assign(numbers.size(), 1);
      chunks_left_out = static_cast<std::uint32_t>(by_outline.size() - numbers.size());
      return true;
    }
  }
  if (!SLUICE_TRY(open.read_page(found, page))) segment.report_bad_index();
  query.select(page, wanted, read_postings);
  return true;
}

}  // namespace sluice::engine
