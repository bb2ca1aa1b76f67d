#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/segment/segment.h"

namespace sluice::engine {

// A partition's segments, in offset order. A list never changes, and is cheap to copy. The lists
// that come from adding at the end or dropping from the front share their storage, so neither costs
// more as the segments become many.
// Threads: any number of readers, and one caller at a time of with_added.
class SegmentList {
 public:
  using Segments = std::span<const std::shared_ptr<Segment>>;

  SegmentList() = default;
  explicit SegmentList(Segments segments);

  Segments all() const { return segments_; }
  auto begin() const { return segments_.begin(); }
  auto end() const { return segments_.end(); }
  std::size_t size() const { return segments_.size(); }
  bool empty() const { return segments_.empty(); }
  Segment& operator[](std::size_t number) const { return *segments_[number]; }
  Segment& last() const { return *segments_.back(); }

  // How many begin at or before `offset`.
  std::size_t count_through(std::uint64_t offset) const;
  // What the files of the first `count` take. They must be sealed.
  std::uint64_t files_bytes(std::size_t count) const;

  SegmentList with_added(std::shared_ptr<Segment> segment) const;
  SegmentList without_first(std::size_t count) const;
  // `segment` takes the place of those from number `first` up to `end`.
  SegmentList with_replaced(std::size_t first, std::size_t end,
                            std::shared_ptr<Segment> segment) const;

 private:
  struct Storage {
    // Never reallocated. Those that no list has come to yet are null.
    std::vector<std::shared_ptr<Segment>> slots;
    std::mutex mutex;
    std::vector<std::uint64_t> bytes_before = {0};  // For each slot, as far as it has been asked.
  };

  std::size_t first_slot() const { return segments_.data() - storage_->slots.data(); }

  std::shared_ptr<Storage> storage_;
  Segments segments_;
};

}  // namespace sluice::engine
