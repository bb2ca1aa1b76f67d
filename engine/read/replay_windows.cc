// How a Replay plans and delivers its windows.
#include <algorithm>
#include <iterator>
#include <limits>
#include <string>
#include <utility>

#include "engine/base/access.h"
#include "engine/read/blocking_read_meter.h"
#include "engine/read/replay.h"

namespace sluice::engine {
namespace {

using detail::Access;
using Look = PartitionLog::Look;

// While some partitions are busy, the others are looked at again after this many windows.
constexpr std::size_t kRejoinInterval = 8;
// How long an observer may go on reading a file that an erasure or a truncation has replaced.
constexpr std::chrono::milliseconds kLookInterval{100};

}  // namespace

Result<Slice> Replay::next_in_turn(Wait wait) {
  while (ready_.empty()) {
    fill_pipeline();
    if (windows_.empty()) {
      rejoin_idle_cursors();
      fill_pipeline();
    }
    if (windows_.empty()) {
      release_buffers();
      return Access::news(Slice::Kind::kCaughtUp, {});
    }
    Window& window = windows_.front();
    SLUICE_TRY(await(window, wait));
    if (window.reads_in_flight > 0) return Access::news(Slice::Kind::kPending, {});

    finish_oldest_window();
  }
  Result<Slice> slice = std::move(ready_.front());
  ready_.pop_front();
  return slice;
}

Result<Replay::Progress> Replay::read_window(std::size_t cursor, Wait wait, Findings& into) {
  while (ready_.empty()) {
    if (windows_.empty() && !begin_window(cursor)) {
      release_buffers();
      return Progress::kAtEnd;
    }
    Window& window = windows_.front();
    SLUICE_TRY(await(window, wait));
    if (window.reads_in_flight > 0) return Progress::kPending;
    into.held_bytes += finish_oldest_window();
    rotation_.clear();
  }
  std::ranges::move(ready_, std::back_inserter(into.slices));
  ready_.clear();
  return Progress::kRead;
}

Result<OffsetRange> Replay::aim_at_last_stretch(std::size_t number, OffsetRange within,
                                                std::size_t& target_bytes, bool may_pinpoint) {
  const BlockingReadMeter meter(stats_);
  Cursor& cursor = cursors_[number];
  const auto find = [&](const Snapshot& snapshot) -> Result<OffsetRange> {
    const std::uint64_t first_offset =
        plan_.admits_partition(cursor.log().partition(), snapshot.state)
            ? std::max(skip_early_segments(snapshot, within.first, plan_.query.times),
                       plan_.query.from_offset)
            : within.next;
    const std::uint64_t next_offset =
        std::min({within.next, plan_.query.end_offset, snapshot.state.confirmed_offset});
    if (first_offset >= next_offset) return OffsetRange{within.first, within.first};
    return planner_.find_last_stretch(cursor.log(), snapshot, number, {first_offset, next_offset},
                                      target_bytes, may_pinpoint);
  };
  const OffsetRange stretch = SLUICE_TRY(cursor.log().with_snapshot(find));
  aim(number, stretch);
  target_bytes = grown(target_bytes);
  return stretch;
}

// Whoever goes backward has seen each key's newest record first, and looks for a rewind itself.
void Replay::aim(std::size_t number, OffsetRange stretch) {
  Cursor& cursor = cursors_[number];
  cursor.planned = cursor.decoded = {.offset = stretch.first,
                                     .is_history = false,
                                     .deletions_epoch = std::numeric_limits<std::uint32_t>::max()};
  cursor.stop_offset = stretch.next;
  cursor.pinpoints_left = 0;
}

std::vector<std::size_t> Replay::take_idle_cursors() {
  take_wakeups();
  return std::exchange(idle_, {});
}

void Replay::fill_pipeline() {
  if (windows_since_rejoin_ >= kRejoinInterval + cursors_.size() / kRejoinInterval) {
    rejoin_idle_cursors();
  }
  while (!rotation_.empty() && (windows_.empty() || (windows_.size() < depth_ && has_room()))) {
    const std::size_t number = rotation_.front();
    rotation_.pop_front();
    if (begin_window(number) && !cursors_[number].paused) rotation_.push_back(number);
  }
}

bool Replay::has_room() const {
  const bool is_in_archive = !windows_.empty() && windows_.front().is_remote();
  return is_in_archive ? pool_.has_room_for_fetches() : pool_.has_room();
}

bool Replay::begin_window(std::size_t number) {
  Cursor& cursor = cursors_[number];
  Window& window = windows_.emplace_back(Window{.cursor = number, .from = cursor.planned});
  Result<bool> planned = without_exceptions([&] { return plan(cursor, window); });
  if (planned && !*planned) {
    windows_.pop_back();
    cursor.in_rotation = false;
    if (!cursor.is_waiting() && (follow_ || !merge_)) idle_.push_back(number);
    return false;
  }
  Result<> started = planned ? without_exceptions([&] { return start_reads(window); })
                             : std::unexpected(std::move(planned.error()));
  if (!started) window.error = std::move(started.error());
  pool_.take(window.read_bytes);
  ++windows_since_rejoin_;
  cursor.planned.offset = window.end_offset;
  cursor.paused = !started || window.holds_up_cursor();
  return true;
}

void Replay::take_wakeups() {
  if (wakeups_) wakeups_->cursors.drain([&](std::size_t number) { idle_.push_back(number); });
}

void Replay::rejoin_idle_cursors() {
  windows_since_rejoin_ = 0;
  take_wakeups();
  for (const std::size_t number : idle_) {
    if (!std::exchange(cursors_[number].in_rotation, true)) rotation_.push_back(number);
  }
  idle_.clear();
}

Result<bool> Replay::plan(Cursor& cursor, Window& window) {
  if (cursor.suspended) return false;
  const BlockingReadMeter meter(stats_);
  PartitionLog& log = cursor.log();
  Place& from = window.from;
  Snapshot known =
      SLUICE_TRY(began_with_seek_ ? log.snapshot_for_seek(Look::kNot) : log.snapshot());
  // Between segments too, or an observer that is far behind would hold deleted ones open.
  const auto segment = known.stretch_at(from.offset).segment;
  const bool at_end = from.offset >= known.state.confirmed_offset;
  const bool is_between_segments = segment && segment->base_offset() == from.offset;
  const io::Duration now = log_->context().runtime.uptime().elapsed;
  const bool is_due = now >= cursor.next_look.value_or(now + kLookInterval);
  if (is_due || !cursor.next_look) cursor.next_look = now + kLookInterval;
  if (const bool looks = at_end ? follow_ : is_between_segments || is_due;
      looks || known.lacks_last()) {
    known = SLUICE_TRY(snapshot_at(from, log, looks ? Look::kIfTold : Look::kNot));
  }
  const Snapshot& snapshot = window.planned_from.emplace(std::move(known));

  if (SLUICE_TRY(plan_news(cursor, window))) return true;
  const std::uint64_t end_offset = std::min(snapshot.state.confirmed_offset, cursor.stop_offset);
  if (from.offset >= end_offset) return false;
  if (!from.seek && !plan_.admits_partition(log.partition(), snapshot.state)) {
    window.end_offset = end_offset;
    return true;
  }
  if (!std::exchange(cursor.has_skipped_early_segments, true)) {
    window.end_offset =
        std::min(end_offset,
                 skip_early_segments(snapshot, from.offset, from.seek.value_or(plan_.query.times)));
    if (window.end_offset > from.offset) return true;
  }
  const std::size_t target_bytes =
      has_room() ? window_bytes_ : std::min(window_bytes_, kSmallWindowBytes);
  window.may_pinpoint = cursor.pinpoints_left > 0;
  SLUICE_TRY(planner_.plan(log, snapshot, end_offset, target_bytes, window));
  if (!window.chunks.empty()) cursor.pinpoints_left = from.seek ? cursor.pinpoints_left - 1 : 0;
  return true;
}

Result<bool> Replay::plan_news(Cursor& cursor, Window& window) {
  const PartitionState& state = window.planned_from->state;
  Place& from = window.from;
  const auto tell = [&](Slice::Kind kind, Loss loss, std::uint64_t resume_offset) {
    window.kind = kind;
    window.loss = loss;
    window.end_offset = resume_offset;
    return true;
  };
  const std::uint32_t partition = cursor.log().partition();

  const bool may_have_parted = from.epoch != state.epoch && from.is_history;
  const std::uint64_t offset =
      may_have_parted ? SLUICE_TRY(find_parting(*window.planned_from, from)) : from.offset;
  const bool rewound = offset < from.offset;
  const bool at_end = offset >= std::min(state.confirmed_offset, cursor.stop_offset);
  if (!rewound) cursor.planned.epoch = from.epoch = state.epoch;
  if (!rewound && !at_end) cursor.planned.is_history = from.is_history = true;

  // Before a rewind, whose position has the new epoch and so counts as told.
  if (from.deletions_epoch < state.deletions_epoch && !at_end) {
    // While it has seen nothing, it can have missed nothing; but tombstones may be going right now.
    const bool has_seen_records = offset > cursor.start_offset && !from.seek;
    cursor.planned.deletions_epoch = from.deletions_epoch =
        has_seen_records ? state.deletions_epoch : state.epoch;
    const std::uint64_t first_offset = std::max(offset, state.first_offset);
    if (has_seen_records && first_offset < state.deletions_end_offset) {
      return tell(Slice::Kind::kDeletionsMissed,
                  {partition, first_offset, state.deletions_end_offset, 0}, from.offset);
    }
  }
  if (rewound) {
    cursor.start_offset = std::min(cursor.start_offset, offset);
    cursor.planned.epoch = from.epoch = state.epoch;
    return tell(Slice::Kind::kRewound, {partition, offset, from.offset, from.offset - offset},
                offset);
  }
  if (at_end) return false;
  if (from.offset >= state.first_offset) return false;
  const std::uint64_t end_offset = std::min(state.first_offset, cursor.stop_offset);
  return tell(Slice::Kind::kExpired, {partition, from.offset, end_offset, end_offset - from.offset},
              end_offset);
}

std::size_t Replay::finish_oldest_window() {
  Window& window = windows_.front();
  Cursor& cursor = cursors_[window.cursor];
  const Decoded decoded =
      window.error ? Decoded{} : decoder_.decode(window, cursor.log().partition());
  if (window.is_pinpointed && !decoded.losses.empty()) {
    // Only a window with the whole run tells of each lost record exactly once.
    planner_.stop_pinpointing();
    drop_windows();
    return 0;
  }
  if (decoded.start_offset) cursor.pinpoints_left = 0;
  const bool faulty =
      window.error || window.kind == Slice::Kind::kDamaged || !decoded.losses.empty();
  const Result<bool> changed =
      faulty && window.planned_from
          ? cursor.log().explains(*window.planned_from, window.error ? &*window.error : nullptr)
          : false;
  if (changed.value_or(true)) {
    if (!changed) ready_.emplace_back(std::unexpected(changed.error()));
    drop_windows();
    return 0;
  }
  if (!decoded.losses.empty() && window.is_remote()) {
    // The bytes may have been damaged on their way, and must not be served again.
    const SegmentFile& file = window.segment->file();
    cursor.log().context()->source->forget_fetched(file.partition, file.name);
  }
  if (window.is_remote() && window.error && window.error->code == ErrorCode::kNotFound) {
    report_missing_object(cursor, window);
    drop_windows();
    return 0;
  }
  if (Result<> delivered = deliver(cursor, window, decoded); !delivered) {
    ready_.emplace_back(std::unexpected(std::move(delivered).error()));
    drop_windows();
    return 0;
  }

  cursor.decoded.offset = window.end_offset;
  count_chunks(cursor, window, decoded);
  if (window.holds_up_cursor()) {
    cursor.paused = false;
    cursor.planned = cursor.decoded;
    rotation_.push_back(window.cursor);
  }
  if (!window.chunks.empty()) read_further_ahead(window);
  pool_.give_back(window.read_bytes);
  windows_.pop_front();
  if (windows_.empty() && !pool_.has_room()) release_buffers();
  return decoded.storage->size_bytes;
}

void Replay::read_further_ahead(const Window& window) {
  // Each step up would cost a round trip to the archive.
  depth_ = window.is_remote() && depth_ > 1 ? 2 * max_depth_ : std::min(2 * depth_, max_depth_);
  window_bytes_ = grown(window_bytes_);
}

void Replay::report_missing_object(Cursor& cursor, const Window& window) {
  if (!skip_damaged_) {
    ready_.emplace_back(
        fail(ErrorCode::kDamaged,
             window.error->message + "; put it back, or skip the damage to read the rest"));
    return;
  }
  const std::uint64_t offset = window.from.offset;
  const std::uint64_t end_offset =
      std::min(window.planned_from->stretch_at(offset).end_offset, cursor.stop_offset);
  cursor.decoded = window.from;
  cursor.decoded.offset = end_offset;
  ready_.emplace_back(
      Access::news(Slice::Kind::kDamaged, position(cursor, end_offset),
                   {cursor.log().partition(), offset, end_offset, end_offset - offset}));
}

Result<> Replay::deliver(Cursor& cursor, const Window& window, const Decoded& decoded) {
  if (window.error) return std::unexpected(*window.error);
  cursor.decoded = window.from;
  if (window.kind == Slice::Kind::kRecords) return deliver_records(cursor, window, decoded);
  if (window.kind == Slice::Kind::kDamaged) {
    return report_damage(cursor, window, window.loss, window.end_offset);
  }
  ready_.emplace_back(Access::news(window.kind, position(cursor, window.end_offset), window.loss));
  return {};
}

Result<> Replay::deliver_records(Cursor& cursor, const Window& window, const Decoded& decoded) {
  std::span<const RecordView> records = decoded.records;
  const auto deliver_up_to = [&](std::uint64_t end_offset) {
    const auto count = static_cast<std::size_t>(
        std::ranges::lower_bound(records, end_offset, {}, &RecordView::offset) - records.begin());
    if (count > 0) {
      ready_.emplace_back(
          Access::records(records.first(count), position(cursor, end_offset), decoded.storage));
    }
    records = records.subspan(count);
    cursor.decoded.offset = end_offset;
    if (decoded.start_offset && *decoded.start_offset <= end_offset) cursor.decoded.seek.reset();
    return count > 0;
  };

  for (const Loss& loss : decoded.losses) {
    deliver_up_to(loss.first_offset);
    SLUICE_TRY(report_damage(cursor, window, loss, loss.first_offset));
  }
  // A Position cannot say that the start is still being looked for, so none is given until then.
  if (!deliver_up_to(window.end_offset) && !cursor.decoded.seek) {
    ready_.emplace_back(Access::news(Slice::Kind::kProgress, position(cursor, window.end_offset)));
  }
  return {};
}

Result<> Replay::report_damage(Cursor& cursor, const Window& window, const Loss& loss,
                               std::uint64_t resume_offset) {
  cursor.log().set_damaged_offset(loss.first_offset);
  if (skip_damaged_) {
    ready_.emplace_back(Access::news(Slice::Kind::kDamaged, position(cursor, resume_offset), loss));
    return {};
  }
  const std::string place = window.segment ? window.segment->file().file->path()
                                           : log_->context().layout.partition(loss.partition);
  return fail(ErrorCode::kDamaged,
              place + " is damaged: " + std::to_string(loss.records) +
                  (loss.records == 1 ? " record" : " records") + " within offsets " +
                  std::to_string(loss.first_offset) + " to " + std::to_string(loss.end_offset - 1) +
                  " of partition " + std::to_string(loss.partition) +
                  " cannot be read; restore it from a backup, or skip the damage to read the rest");
}

void Replay::count_chunks(const Cursor& cursor, const Window& window, const Decoded& decoded) {
  stats_.chunks += window.chunks_passed;
  if (condition_) stats_.non_json_bodies = condition_->non_json_bodies();
  stats_.chunks_read += decoded.chunks_read;
  stats_.bloom_false_positives += decoded.bloom_false_positives;
  if (!counted_) return;
  PartitionCounters& counters = cursor.log().counters();
  counters.chunks_skipped.add(window.chunks_passed - window.chunks.size());
  counters.bloom_false_positives.add(decoded.bloom_false_positives);
}

void Replay::count_records(const Slice& slice) {
  stats_.records_matched += slice.size();
  if (!counted_) return;
  std::uint64_t body_bytes = 0;
  for (const RecordView& record : slice) body_bytes += record.body().size();
  PartitionCounters& counters = log_->partitions()[slice.partition()]->counters();
  counters.records_out.add(slice.size());
  counters.bytes_out.add(body_bytes);
}

Position Replay::position(const Cursor& cursor, std::uint64_t offset) const {
  return {log_->context().id, cursor.log().partition(), cursor.decoded.epoch, offset};
}

void Replay::drop_windows() {
  release_buffers();
  for (const Window& window : windows_) {
    pool_.give_back(window.read_bytes);
    Cursor& cursor = cursors_[window.cursor];
    cursor.planned = cursor.decoded;
    // One that had been planned to its end is there no longer.
    const bool was_in_rotation = std::exchange(cursor.in_rotation, true);
    if (std::exchange(cursor.paused, false) || !was_in_rotation) rotation_.push_back(window.cursor);
  }
  windows_.clear();
}

}  // namespace sluice::engine
