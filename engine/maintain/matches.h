#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>

#include "engine/read/replay.h"

namespace sluice::engine {

// The records in a range of one partition that pass a filter, as a reader would find them.
class Matches {
 public:
  static Result<Matches> start(std::shared_ptr<StreamLog> log, ReadPool& pool,
                               std::uint32_t partition, const Filter& filter,
                               OffsetRange range = {0, std::numeric_limits<std::uint64_t>::max()});

  Result<bool> any() { return come_to(0); }
  // For offsets in rising order.
  Result<bool> has(std::uint64_t offset);
  std::uint64_t bytes_read() const { return replay_->stats().bytes_read; }

 private:
  explicit Matches(std::unique_ptr<Replay> replay) : replay_(std::move(replay)) {}

  // False if none is at or after `offset`.
  Result<bool> come_to(std::uint64_t offset);

  std::unique_ptr<Replay> replay_;
  Slice slice_;
  std::span<const RecordView> rest_;  // Of `slice_`.
  bool is_at_end_ = false;
};

}  // namespace sluice::engine
