#include "engine/maintain/segment_copy.h"

#include <algorithm>
#include <limits>

namespace sluice::engine {

Result<SegmentCopy> SegmentCopy::start(Segment& segment, std::uint64_t end_offset,
                                       std::uint64_t all_ids_offset, SegmentBuilder& builder) {
  const auto open = SLUICE_TRY(segment.open());
  SegmentCopy copy(open, {std::max(all_ids_offset, segment.base_offset()), end_offset}, builder);
  const auto note_epoch = [&](const index::RunEntry& run, std::span<const index::ChunkEntry>) {
    if (copy.epochs_.empty() || copy.epochs_.back().second != run.epoch) {
      copy.epochs_.emplace_back(run.first_offset, run.epoch);
    }
    return Result<>();
  };
  SLUICE_TRY(open->for_each_run(segment.base_offset(), end_offset, {}, note_epoch));
  index::Page recent;
  if (const auto page = open->index()->look_up(segment.base_offset(), {}, recent)) {
    builder.look_for_tagged(page->stored ? page->stored->tagged_fields : recent.tagged_fields());
  }
  return copy;
}

Result<> SegmentCopy::add(const RecordView& record) {
  if (all_ids_.first < record.offset()) SLUICE_TRY(pass_ids_up_to(record.offset()));
  all_ids_.first = std::max(all_ids_.first, record.offset() + 1);
  if (!epochs_.empty()) SLUICE_TRY(pass_epochs_up_to(record.offset()));
  return builder_->add(record, SLUICE_TRY(ids_.id_at(record.offset())));
}

Result<> SegmentCopy::finish() {
  SLUICE_TRY(pass_ids_up_to(all_ids_.next));
  return pass_epochs_up_to(std::numeric_limits<std::uint64_t>::max());
}

Result<> SegmentCopy::pass_ids_up_to(std::uint64_t offset) {
  while (all_ids_.first < offset) {
    if (const std::optional<RecordId> id = SLUICE_TRY(ids_.id_at(all_ids_.first++))) {
      SLUICE_TRY(pass_epochs_up_to(id->span.first_offset));
      SLUICE_TRY(builder_->add_id_alone(*id));
    } else {
      all_ids_.first = std::max(all_ids_.first, ids_.next_possible_offset());
    }
  }
  return {};
}

Result<> SegmentCopy::pass_epochs_up_to(std::uint64_t offset) {
  for (; !epochs_.empty() && epochs_.front().first <= offset; epochs_.pop_front()) {
    SLUICE_TRY(builder_->begin_epoch(epochs_.front().first, epochs_.front().second));
  }
  return {};
}

}  // namespace sluice::engine
