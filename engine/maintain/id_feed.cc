#include "engine/maintain/id_feed.h"

#include <algorithm>

#include "engine/segment/run_ids.h"

namespace sluice::engine {

Result<std::optional<RecordId>> IdFeed::id_at(std::uint64_t offset) {
  if (offset >= read_up_to_) {
    spans_.clear();
    const auto take = [&](RunIds& ids) {
      for (const auto& [producer, list] : ids) {
        for (const IdSpan& span : list.spans) spans_.push_back({producer, span});
        spans_.back().token = list.token;
      }
      return true;
    };
    read_up_to_ = SLUICE_TRY(read_run_ids(*segment_, offset, take));
    std::ranges::sort(spans_, {}, [](const NamedSpan& each) { return each.span.first_offset; });
  }
  while (!spans_.empty() &&
         spans_.front().span.first_offset + spans_.front().span.count <= offset) {
    spans_.pop_front();
  }
  if (spans_.empty() || offset < spans_.front().span.first_offset) return std::nullopt;
  const auto& [producer, span, token] = spans_.front();
  const std::uint64_t place = offset - span.first_offset;
  const bool is_last = place + 1 == span.count;
  return RecordId{
      producer,
      {span.first_id + place, offset, 1, place == 0 ? span.skipped : 0, is_last ? span.sharers : 0},
      is_last ? token : ProducerMark::kLostToken};
}

}  // namespace sluice::engine
