#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "engine/maintain/id_feed.h"
#include "engine/maintain/segment_builder.h"

namespace sluice::engine {

// Gives a SegmentBuilder the records of one segment that stay, with their epochs and their ids.
class SegmentCopy {
 public:
  // For its records up to `end_offset`. The ids of those that do not stay are kept from
  // `all_ids_offset` on, since a truncation may have to take them back.
  static Result<SegmentCopy> start(Segment& segment, std::uint64_t end_offset,
                                   std::uint64_t all_ids_offset, SegmentBuilder& builder);

  // In offset order.
  Result<> add(const RecordView& record);
  Result<> finish();

 private:
  SegmentCopy(std::shared_ptr<OpenSegment> segment, OffsetRange all_ids, SegmentBuilder& builder)
      : builder_(&builder), ids_(std::move(segment)), all_ids_(all_ids) {}

  Result<> pass_ids_up_to(std::uint64_t offset);
  Result<> pass_epochs_up_to(std::uint64_t offset);

  SegmentBuilder* builder_;
  IdFeed ids_;
  OffsetRange all_ids_;                                         // That are yet to be passed.
  std::deque<std::pair<std::uint64_t, std::uint32_t>> epochs_;  // Where each begins.
};

}  // namespace sluice::engine
