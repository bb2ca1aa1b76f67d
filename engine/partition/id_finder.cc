#include "engine/partition/id_finder.h"

#include <algorithm>

#include "engine/segment/run_ids.h"

namespace sluice::engine {
namespace {

// Once it has these, a search reads no further runs than the one that it needs.
constexpr std::size_t kEnoughSpans = 1024;

}  // namespace

Result<IdFinder::Fate> IdFinder::find(const Snapshot& snapshot, const Mark& mark,
                                      std::uint64_t id) {
  if (!known_ || id < known_->from_id) {
    known_ = SLUICE_TRY(search_backward(snapshot, mark, id));
  } else if (id > known_->through_id) {
    known_ = SLUICE_TRY(search_forward(snapshot, mark, id, known_->resume_offset));
  }
  last_id_ = id;
  const auto span = std::ranges::lower_bound(known_->spans, id, {}, &IdSpan::last_id);
  if (span == known_->spans.end() || id < span->lowest_known_id()) return Fate{};
  if (id < span->first_id) return Fate{.never_stored = true};
  return Fate{.offset = span->first_offset + (id - span->first_id)};
}

void IdFinder::forget_spans() {
  if (span_count() == 0) return;
  const auto span = std::ranges::lower_bound(known_->spans, last_id_, {}, &IdSpan::last_id);
  const std::uint64_t offset =
      span == known_->spans.end() ? known_->resume_offset : span->first_offset;
  known_.reset();
  if (last_id_ + 1 == 0) return;
  known_ = {.from_id = last_id_ + 1, .through_id = last_id_, .resume_offset = offset};
}

Result<IdFinder::Known> IdFinder::search_forward(const Snapshot& snapshot, const Mark& mark,
                                                 std::uint64_t id,
                                                 std::uint64_t from_offset) const {
  const std::size_t first =
      std::max<std::size_t>(snapshot.segments.count_through(from_offset), 1) - 1;
  for (const auto& segment : snapshot.segments.all().subspan(first)) {
    if (segment->base_offset() >= mark.end_offset) break;
    const auto open = SLUICE_TRY(segment->open());
    const Sighting sighting = SLUICE_TRY(scan_marks(*open, from_offset, mark.end_offset, id));
    if (sighting.page_offset) return read_page(*open, sighting, id);
  }
  return Known{.from_id = id, .through_id = mark.publishing_id, .resume_offset = from_offset};
}

Result<IdFinder::Known> IdFinder::search_backward(const Snapshot& snapshot, const Mark& mark,
                                                  std::uint64_t id) const {
  Known best{.from_id = id, .through_id = mark.publishing_id};
  // True once no earlier page can hold the id.
  const auto look_from = [&](OpenSegment& segment, std::uint64_t from_offset) -> Result<bool> {
    const Sighting sighting = SLUICE_TRY(scan_marks(segment, from_offset, mark.end_offset, id));
    if (sighting.page_offset) best = SLUICE_TRY(read_page(segment, sighting, id));
    return sighting.has_lower_mark ||
           (!best.spans.empty() && best.spans.front().lowest_known_id() <= id);
  };
  if (mark.end_offset == 0) return best;
  const std::size_t count = snapshot.segments.count_through(mark.end_offset - 1);
  for (std::size_t left = count; left > 0; --left) {
    const auto open = SLUICE_TRY(snapshot.segments[left - 1].open());
    // What is sent again is usually in the producer's last page.
    if (left == count && SLUICE_TRY(look_from(*open, mark.end_offset - 1))) break;
    if (SLUICE_TRY(look_from(*open, 0))) break;
  }
  return best;
}

Result<IdFinder::Sighting> IdFinder::scan_marks(OpenSegment& segment, std::uint64_t from_offset,
                                                std::uint64_t end_offset, std::uint64_t id) const {
  Sighting sighting;
  const auto look_at = [&](const index::SegmentIndex::Found& page, std::string_view marks) {
    io::ByteReader reader(marks);
    while (const std::optional<NamedMark> each = take_mark(reader)) {
      if (each->name != producer_) continue;
      if (each->mark.publishing_id < id) {
        sighting.has_lower_mark = true;
      } else {
        sighting.page_offset = page.start.offset;
        sighting.page_mark = each->mark.publishing_id;
      }
    }
    return !sighting.page_offset && page.summary.end.offset < end_offset;
  };
  SLUICE_TRY(segment.for_each_page_of_marks(from_offset, look_at));
  return sighting;
}

Result<IdFinder::Known> IdFinder::read_page(OpenSegment& segment, const Sighting& sighting,
                                            std::uint64_t id) const {
  std::uint64_t from_offset = *sighting.page_offset;
  if (known_ && id > known_->through_id) from_offset = std::max(from_offset, known_->resume_offset);
  Known known{.from_id = id, .through_id = sighting.page_mark};
  const auto take = [&](RunIds& ids) {
    const auto list = ids.find(producer_);
    if (list == ids.end() || list->second.spans.back().last_id() < id) return true;
    known.spans.insert(known.spans.end(), list->second.spans.begin(), list->second.spans.end());
    const std::uint64_t last_id = known.spans.back().last_id();
    if (last_id < sighting.page_mark && known.spans.size() < kEnoughSpans) return true;
    known.through_id = last_id;
    return false;
  };
  SLUICE_TRY(read_run_ids(segment, from_offset, take));
  // By a record's offset, which a rewrite keeps, and not by where a run or a page ends.
  known.resume_offset = known.spans.empty() ? from_offset : known.spans.back().first_offset;
  if (!known.spans.empty()) known.from_id = std::min(id, known.spans.front().lowest_known_id());
  return known;
}

}  // namespace sluice::engine
