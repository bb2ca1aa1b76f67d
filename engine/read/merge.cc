#include "engine/read/merge.h"

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <ranges>
#include <string>

#include "engine/base/access.h"

namespace sluice::engine {
namespace {

using detail::Access;

// After so many small steps into a grouped run, the reader has shown that it wants all of it.
constexpr int kPinpointsBackward = 4;

struct OwnRecords {
  std::vector<RecordView> views;
  Slice original;     // What they point into, or else:
  std::string bytes;  // Their copies.
};

Slice slice_of(const std::shared_ptr<OwnRecords>& own, Position position, bool is_reversed) {
  Slice slice = Access::records(own->views, position, own);
  if (is_reversed) Access::mark_reversed(slice);
  return Access::part(std::move(slice), own->views);
}

// As many of the first records as fit in `room_bytes`, which they are taken from, but at least one.
Slice copy_first(const Slice& slice, bool is_reversed, std::size_t& room_bytes) {
  const auto own = std::make_shared<OwnRecords>();
  std::vector<std::size_t> positions;
  for (const RecordView& record : slice) {
    const std::size_t before_bytes = own->bytes.size();
    positions.push_back(before_bytes);
    StoredRecord::before_body(record.body().begin(), Access::locator(record))
        .copy_with_append_time(record.append_time().time_since_epoch().count(), own->bytes);
    room_bytes -= std::min(room_bytes, own->bytes.size() - before_bytes + sizeof record);
    if (room_bytes == 0) break;
  }
  own->bytes.append(io::Buffer::kPaddingBytes, ' ');
  own->bytes.shrink_to_fit();
  own->views.reserve(positions.size());
  for (std::size_t number = 0; number < positions.size(); ++number) {
    const RecordView& record = slice.records()[number];
    const StoredRecord copy(own->bytes.data() + positions[number]);
    own->views.push_back(Access::view(copy.body(), copy.locator(), record.offset(),
                                      record.append_time().time_since_epoch().count()));
  }
  return slice_of(own, slice.position(), is_reversed);
}

// In a grouped run, intact records lie among the lost ones. So a loss is told before the first
// record that is below its end.
std::deque<Result<Slice>> turned_round(const std::deque<Result<Slice>>& forward,
                                       std::uint64_t end_offset) {
  std::multimap<std::uint64_t, Slice, std::greater<>> news;
  for (const Result<Slice>& slice : forward) {
    if (!slice->empty() || slice->kind() == Slice::Kind::kProgress) continue;
    const std::uint64_t top_offset = std::min(slice->loss().end_offset, end_offset);
    Position position = slice->position();
    position.offset =
        slice->kind() == Slice::Kind::kExpired ? slice->loss().first_offset : top_offset;
    news.emplace(top_offset, Access::news(slice->kind(), position, slice->loss()));
  }
  std::deque<Result<Slice>> backward;
  for (const Result<Slice>& slice : forward | std::views::reverse) {
    for (auto record = slice->records().rbegin(); record != slice->records().rend();) {
      for (; !news.empty() && news.begin()->first > record->offset(); news.erase(news.begin())) {
        backward.emplace_back(news.begin()->second);
      }
      const auto end = std::find_if(record, slice->records().rend(), [&](const RecordView& each) {
        return !news.empty() && each.offset() < news.begin()->first;
      });
      const auto own =
          std::make_shared<OwnRecords>(OwnRecords{{std::exchange(record, end), end}, *slice});
      backward.emplace_back(slice_of(own, slice->position(), /*is_reversed=*/true));
    }
  }
  for (const auto& [top_offset, each] : news) backward.emplace_back(each);
  return backward;
}

}  // namespace

Merge::Merge(Replay& replay, const ReaderOptions& options, std::uint64_t stream_id,
             std::size_t lane_bytes)
    : replay_(replay),
      stream_id_(stream_id),
      is_backward_(options.reverse),
      lane_bytes_(lane_bytes),
      records_left_(options.last.value_or(std::numeric_limits<std::uint64_t>::max())),
      lanes_(replay.cursors().size()) {
  replay_.take_idle_cursors();
  for (std::size_t number = 0; number < lanes_.size(); ++number) {
    const Cursor& cursor = replay_.cursors()[number];
    lanes_[number].back = {{cursor.decoded.offset, cursor.stop_offset},
                           cursor.stop_offset,
                           cursor.decoded.epoch,
                           kPinpointsBackward};
    hungry_.push_back(number);
  }
}

Result<Slice> Merge::next(Replay::Wait wait) {
  if (records_left_ == 0) return Slice();
  do {
    if (hungry_.empty() && heads_.empty()) wake_idle_lanes();
    if (std::optional<Slice> news = SLUICE_TRY(feed_hungry_lanes(wait))) return *std::move(news);
    has_just_looked_ = false;
  } while (heads_.empty() && !resting_.empty());
  return heads_.empty() ? Slice() : take_records();
}

Result<std::optional<Slice>> Merge::feed_hungry_lanes(Replay::Wait wait) {
  while (!hungry_.empty()) {
    const std::size_t number = hungry_.front();
    Lane& lane = lanes_[number];
    std::deque<Result<Slice>>& slices = lane.ready.slices;
    if (slices.empty() && std::exchange(lane.is_spent, false)) {
      resting_.push_back(number);
    } else if (slices.empty() || lane.back.stretch) {
      const Progress progress = SLUICE_TRY(refill(number, wait));
      if (progress == Progress::kPending) return Access::news(Slice::Kind::kPending, {});
      if (progress == Progress::kRead) continue;
      lane.is_in_use = false;
    } else if (slices.front() && !slices.front()->empty()) {
      heads_.emplace(rank_of(number, slices.front()->records().front()), number);
    } else {
      Result<Slice> news = std::move(slices.front());
      slices.pop_front();
      return news;
    }
    hungry_.pop_front();
  }
  return std::nullopt;
}

Merge::Rank Merge::rank_of(std::size_t number, const RecordView& record) const {
  const Rank rank(record.time().time_since_epoch().count(), static_cast<std::int64_t>(number));
  return is_backward_ ? Rank(~rank.first, ~rank.second) : rank;
}

void Merge::wake_idle_lanes() {
  has_just_looked_ = true;
  hungry_.insert(hungry_.end(), resting_.begin(), resting_.end());
  resting_.clear();
  for (const std::size_t number : replay_.take_idle_cursors()) {
    if (!std::exchange(lanes_[number].is_in_use, true)) hungry_.push_back(number);
  }
}

Result<Replay::Progress> Merge::refill(std::size_t number, Replay::Wait wait) {
  if (is_backward_) return refill_backward(number, wait);
  // A follower's other partitions may by now have records from before those that come next here.
  if (!has_just_looked_) wake_idle_lanes();
  Replay::Findings& ready = lanes_[number].ready;
  ready.held_bytes = 0;
  const Progress progress = SLUICE_TRY(replay_.read_window(number, wait, ready));
  const Cursor& cursor = replay_.cursors()[number];
  lanes_[number].is_spent =
      progress == Progress::kRead && ready.slices.size() == 1 && ready.slices.front() &&
      ready.slices.front()->kind() == Slice::Kind::kProgress &&
      cursor.decoded.offset >= cursor.log().known_snapshot()->state.confirmed_offset;
  shrink(number);
  return progress;
}

Result<Replay::Progress> Merge::refill_backward(std::size_t number, Replay::Wait wait) {
  Replay::Findings& ready = lanes_[number].ready;
  Backlog& back = lanes_[number].back;
  if (!back.stretch) {
    if (SLUICE_TRY(tell_of_rewind(number))) return Progress::kRead;
    if (back.unread.first >= back.unread.next) return Progress::kAtEnd;
    back.stretch = SLUICE_TRY(replay_.aim_at_last_stretch(number, back.unread, back.target_bytes,
                                                          back.pinpoints_left-- > 0));
    ready.held_bytes = 0;
  }
  const Progress progress = SLUICE_TRY(replay_.read_window(number, wait, ready));
  if (progress == Progress::kPending) return progress;
  if (progress == Progress::kAtEnd) {
    turn_round(number);
  } else if (!ready.slices.back()) {
    Error error = std::move(ready.slices.back().error());
    ready = {};
    // What follows the damage is delivered first.
    OffsetRange& stretch = *back.stretch;
    if (error.code != ErrorCode::kDamaged || stretch.next - stretch.first == 1) {
      back.stretch.reset();
      return std::unexpected(error.code == ErrorCode::kDamaged ? back.damage.value_or(error)
                                                               : error);
    }
    if (!back.damage) back.damage = std::move(error);
    stretch.first += (stretch.next - stretch.first) / 2;
    replay_.aim(number, stretch);
  }
  return Progress::kRead;
}

Result<bool> Merge::tell_of_rewind(std::size_t number) {
  Backlog& back = lanes_[number].back;
  PartitionLog& log = replay_.cursors()[number].log();
  if (SLUICE_TRY(log.state()).epoch == back.epoch) return false;
  const auto find = [&](const Snapshot& snapshot) {
    Result<std::uint64_t> offset = find_parting(snapshot, {back.top_offset, back.epoch});
    if (offset) back.epoch = snapshot.state.epoch;
    return offset;
  };
  const std::uint64_t parting = SLUICE_TRY(log.with_snapshot(find));
  const std::uint64_t top_offset = std::exchange(back.top_offset, parting);
  if (parting == top_offset) return false;
  back.unread.next = std::min(back.unread.next, parting);
  lanes_[number].ready.slices.emplace_back(
      Access::news(Slice::Kind::kRewound, position_of(number),
                   {log.partition(), parting, top_offset, top_offset - parting}));
  return true;
}

void Merge::turn_round(std::size_t number) {
  Backlog& back = lanes_[number].back;
  std::deque<Result<Slice>>& slices = lanes_[number].ready.slices;
  const std::deque<Result<Slice>> forward = std::exchange(slices, {});
  const OffsetRange stretch = *std::exchange(back.stretch, std::nullopt);
  // In a new epoch, these may not be the records that came before those which were given.
  if (replay_.cursors()[number].log().known_snapshot()->state.epoch != back.epoch) return;
  slices = turned_round(forward, stretch.next);
  back.unread.next = stretch.first;
  if (slices.empty())
    slices.emplace_back(Access::news(Slice::Kind::kProgress, position_of(number)));
  shrink(number);
}

void Merge::shrink(std::size_t number) {
  Lane& lane = lanes_[number];
  if (lane.ready.held_bytes <= lane_bytes_ || lanes_.size() == 1) return;
  std::deque<Result<Slice>>& slices = lane.ready.slices;
  std::size_t room_bytes = lane_bytes_;
  for (auto slice = slices.begin(); slice != slices.end(); ++slice) {
    if (!*slice || (*slice)->empty()) continue;
    *slice = copy_first(**slice, is_backward_, room_bytes);
    if (room_bytes > 0) continue;
    const std::uint64_t offset = (*slice)->position().offset;
    slices.erase(std::next(slice), slices.end());
    Cursor& cursor = replay_.cursors()[number];
    cursor.planned.offset = cursor.decoded.offset = lane.back.unread.next = offset;
    return;
  }
}

Position Merge::position_of(std::size_t number) const {
  const Backlog& back = lanes_[number].back;
  return {stream_id_, replay_.cursors()[number].log().partition(), back.epoch, back.unread.next};
}

Slice Merge::take_records() {
  const std::size_t number = heads_.top().second;
  heads_.pop();
  hungry_.push_back(number);
  std::deque<Result<Slice>>& slices = lanes_[number].ready.slices;
  Slice& whole = *slices.front();
  const std::span<const RecordView> records = whole.records();
  const std::size_t max_count = std::min<std::uint64_t>(records.size(), records_left_);
  std::size_t count = heads_.empty() ? max_count : 1;
  while (count < max_count && rank_of(number, records[count]) < heads_.top().first) ++count;
  records_left_ -= count;
  Slice taken = Access::part(whole, records.first(count));
  if (count == records.size()) {
    slices.pop_front();
  } else {
    whole = Access::part(std::move(whole), records.subspan(count));
  }
  return taken;
}

}  // namespace sluice::engine
