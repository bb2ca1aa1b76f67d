#include "engine/partition/segment_list.h"

#include <algorithm>
#include <utility>

namespace sluice::engine {

SegmentList::SegmentList(Segments segments) : storage_(std::make_shared<Storage>()) {
  storage_->slots.resize(2 * segments.size() + 1);
  std::ranges::copy(segments, storage_->slots.begin());
  segments_ = Segments(storage_->slots).first(segments.size());
}

std::size_t SegmentList::count_through(std::uint64_t offset) const {
  return std::ranges::upper_bound(segments_, offset, {}, &Segment::base_offset) - segments_.begin();
}

std::uint64_t SegmentList::files_bytes(std::size_t count) const {
  if (count == 0) return 0;
  const std::scoped_lock lock(storage_->mutex);
  std::vector<std::uint64_t>& before = storage_->bytes_before;
  const std::size_t end_slot = first_slot() + count;
  while (before.size() <= end_slot) {
    before.push_back(before.back() + storage_->slots[before.size() - 1]->files_bytes());
  }
  return before[end_slot] - before[first_slot()];
}

SegmentList SegmentList::with_added(std::shared_ptr<Segment> segment) const {
  const std::size_t slot = storage_ ? first_slot() + size() : 0;
  const bool has_room = storage_ && slot < storage_->slots.size() && !storage_->slots[slot];
  SegmentList longer = has_room ? *this : SegmentList(segments_);
  longer.storage_->slots[longer.first_slot() + size()] = std::move(segment);
  longer.segments_ = {longer.segments_.data(), size() + 1};
  return longer;
}

SegmentList SegmentList::without_first(std::size_t count) const {
  SegmentList shorter = *this;
  shorter.segments_ = segments_.subspan(count);
  return shorter;
}

SegmentList SegmentList::with_replaced(std::size_t first, std::size_t end,
                                       std::shared_ptr<Segment> segment) const {
  std::vector<std::shared_ptr<Segment>> segments(begin(), begin() + static_cast<long>(first));
  segments.push_back(std::move(segment));
  segments.insert(segments.end(), begin() + static_cast<long>(end), segments_.end());
  return SegmentList(segments);
}

}  // namespace sluice::engine
