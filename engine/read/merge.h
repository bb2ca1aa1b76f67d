#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "engine/read/replay.h"

namespace sluice::engine {

// Gives a Replay's records merged by time, forward or backward. Each partition has a lane, which
// holds the next few of its records. Where their buffers take more than the lane's share of memory,
// it copies those that fit, and reads the rest again later.
//
// Backward, a lane reads a short stretch forward, and turns it round.
class Merge {
 public:
  Merge(Replay& replay, const ReaderOptions& options, std::uint64_t stream_id,
        std::size_t lane_bytes);

  Result<Slice> next(Replay::Wait wait);

 private:
  using Progress = Replay::Progress;

  // Of a lane that goes backward.
  struct Backlog {
    OffsetRange unread;
    std::uint64_t top_offset = 0;  // Where it began, in this epoch.
    std::uint32_t epoch = 0;
    int pinpoints_left = 0;
    std::size_t target_bytes = 1;
    std::optional<OffsetRange> stretch;  // That is being read.
    std::optional<Error> damage;         // As it was first met, before it was narrowed down.
  };

  struct Lane {
    Replay::Findings ready;
    bool is_in_use = true;  // It is in `hungry_`, `resting_` or `heads_`.
    bool is_spent = false;  // Its last window came to the end, and held no record.
    Backlog back;
  };

  // The lowest goes first.
  using Rank = std::pair<std::int64_t, std::int64_t>;
  using Head = std::pair<Rank, std::size_t>;

  Rank rank_of(std::size_t number, const RecordView& record) const;
  // Empty once every lane's next record is known, or that it has none.
  Result<std::optional<Slice>> feed_hungry_lanes(Replay::Wait wait);
  void wake_idle_lanes();
  Result<Progress> refill(std::size_t number, Replay::Wait wait);
  Result<Progress> refill_backward(std::size_t number, Replay::Wait wait);
  // True if the lane has been given that news.
  Result<bool> tell_of_rewind(std::size_t number);
  void turn_round(std::size_t number);
  void shrink(std::size_t number);
  Position position_of(std::size_t number) const;
  Slice take_records();

  Replay& replay_;
  const std::uint64_t stream_id_;
  const bool is_backward_;
  const std::size_t lane_bytes_;
  std::uint64_t records_left_;

  std::vector<Lane> lanes_;
  std::deque<std::size_t> hungry_;  // Lanes whose next record is not known.
  // Spent lanes wait here, or a busy partition without matches would hold up the rest for good.
  std::vector<std::size_t> resting_;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  bool has_just_looked_ = false;  // At the lanes that were at their ends.
};

}  // namespace sluice::engine
