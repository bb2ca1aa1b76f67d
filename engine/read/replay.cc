#include "engine/read/replay.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>

#include "engine/base/access.h"
#include "engine/base/file_window.h"
#include "engine/partition/record_count.h"

namespace sluice::engine {
namespace {

using detail::Access;
using Look = PartitionLog::Look;

constexpr std::size_t kSmallWindowBytes = std::size_t{64} << 10;
// While some partitions are busy, the others are looked at again after this many windows.
constexpr std::size_t kRejoinInterval = 8;
// The offset map tells only which few records may be the first at a time.
constexpr int kPinpointsOfSeek = 3;

Result<std::vector<std::uint32_t>> chosen_partitions(const StreamLog& log,
                                                     const ReaderOptions& options) {
  const std::size_t count = log.partitions().size();
  const std::string& directory = log.context().layout.directory();
  const auto check = [&](std::uint32_t partition) -> Result<> {
    if (partition < count) return {};
    return log.no_such_partition(partition);
  };
  for (const Position& position : options.resume) {
    if (position.stream_id != log.context().id) {
      return fail(ErrorCode::kInvalidArgument,
                  "a position to resume from is of another stream than " + directory +
                      ", or of one that was deleted; start without it");
    }
    SLUICE_TRY(check(position.partition));
  }
  std::vector<std::uint32_t> partitions = options.partitions;
  for (const std::uint32_t partition : partitions) SLUICE_TRY(check(partition));
  if (partitions.empty()) {
    for (std::uint32_t partition = 0; partition < count; ++partition)
      partitions.push_back(partition);
  }
  std::ranges::sort(partitions);
  partitions.erase(std::ranges::unique(partitions).begin(), partitions.end());
  return partitions;
}

bool is_seek(From from) {
  const Access::FromKind kind = Access::parts(from).first;
  return kind == Access::FromKind::kOffset || kind == Access::FromKind::kTime ||
         kind == Access::FromKind::kAppendTime;
}

// Adds what its thread reads from files while it exists, which is indexes and headers.
class BlockingReadMeter {
 public:
  explicit BlockingReadMeter(ReaderStats& stats)
      : stats_(stats), before_(io::bytes_read_by_this_thread()) {}
  BlockingReadMeter(const BlockingReadMeter&) = delete;
  BlockingReadMeter& operator=(const BlockingReadMeter&) = delete;
  ~BlockingReadMeter() { stats_.bytes_read += io::bytes_read_by_this_thread() - before_; }

 private:
  ReaderStats& stats_;
  std::uint64_t before_;
};

}  // namespace

Result<std::unique_ptr<Replay>> Replay::start(std::shared_ptr<StreamLog> log, ReadPool& pool,
                                              const ReaderOptions& options) {
  FilterPlan plan(SLUICE_TRY(parts_of(options.filter)), log->context().key_routes);
  std::vector<std::uint32_t> partitions = SLUICE_TRY(chosen_partitions(*log, options));
  // Any other reader may have to tell its position in each partition, or meet a stray key later.
  if (plan.key_partitions && !options.follow && options.partitions.empty() &&
      options.resume.empty()) {
    std::erase_if(partitions, [&](std::uint32_t partition) {
      const auto published = log->context().state.read(partition).value_or(std::nullopt);
      return published && !plan.admits_partition(partition, *published);
    });
  }
  std::unique_ptr<Replay> replay(
      new Replay(std::move(log), pool, options, std::move(plan), partitions.size()));
  const BlockingReadMeter meter(replay->stats_);
  for (const std::uint32_t partition : partitions)
    SLUICE_TRY(replay->add_cursor(partition, options));
  for (const Position& position : options.resume) replay->resume_at(position);
  return replay;
}

Replay::Replay(std::shared_ptr<StreamLog> log, ReadPool& pool, const ReaderOptions& options,
               FilterPlan plan, std::size_t cursor_count)
    : log_(std::move(log)),
      pool_(pool),
      follow_(options.follow),
      skip_damaged_(options.skip_damaged),
      skip_bad_blocks_(options.skip_damaged),
      began_with_seek_(is_seek(options.from)),
      plan_(std::move(plan)),
      condition_(options.filter.where),
      planner_(plan_.query, cursor_count),
      decoder_(options.filter, plan_.query.times, condition_) {}

Replay::~Replay() { drop_windows(); }

Result<Snapshot> Replay::snapshot_of(PartitionLog& log, Look look) const {
  return skip_damaged_ ? log.snapshot(look) : log.certain_snapshot(look);
}

Result<Snapshot> Replay::snapshot_at(const Place& place, PartitionLog& log, Look look) const {
  if (began_with_seek_) {
    Snapshot light = SLUICE_TRY(log.snapshot_for_seek(std::exchange(look, Look::kNot)));
    if (light.lacks_last() && place.offset < light.state.segment_base &&
        place.epoch == light.state.epoch) {
      return light;
    }
  }
  return snapshot_of(log, look);
}

Result<> Replay::add_cursor(std::uint32_t partition, const ReaderOptions& options) {
  Cursor& cursor = cursors_.emplace_back(log_->partitions()[partition]);
  idle_.push_back(cursors_.size() - 1);
  Snapshot snapshot = SLUICE_TRY(began_with_seek_ ? cursor.log().snapshot_for_seek(Look::kNow)
                                                  : snapshot_of(cursor.log(), Look::kNow));
  if (began_with_seek_ && snapshot.doubt_of_end) {
    snapshot = SLUICE_TRY(snapshot_of(cursor.log(), Look::kNot));
  }
  const PartitionState& state = snapshot.state;
  Place place{.offset = state.first_offset, .epoch = state.epoch, .deletions_epoch = state.epoch};
  const auto [kind, value] = Access::parts(options.from);
  switch (kind) {
    case Access::FromKind::kFirst:
      break;
    case Access::FromKind::kLast:
      place.offset = SLUICE_TRY(cursor.log().with_snapshot(
          [&](const Snapshot& now) { return last_record_offset(now, log_->context().has_gaps); }));
      break;
    case Access::FromKind::kNext:
      place.offset = state.confirmed_offset;
      break;
    case Access::FromKind::kOffset:
      place.offset = value;
      place.is_history = value <= state.confirmed_offset;
      // A bare offset does not say when the records before it were read.
      place.deletions_epoch = 0;
      break;
    case Access::FromKind::kTime:
      place.seek = {.min_time_ns = static_cast<std::int64_t>(value)};
      break;
    case Access::FromKind::kAppendTime:
      place.seek = {.min_append_time_ns = static_cast<std::int64_t>(value)};
      break;
  }
  cursor.planned = cursor.decoded = place;
  if (began_with_seek_ || kind == Access::FromKind::kLast) cursor.pinpoints_left = kPinpointsOfSeek;
  if (kind != Access::FromKind::kOffset) cursor.start_offset = place.offset;
  if (!follow_) cursor.stop_offset = state.confirmed_offset;
  return {};
}

std::optional<std::size_t> Replay::cursor_of(std::uint32_t partition) const {
  const auto partition_of = [](const Cursor& cursor) { return cursor.log().partition(); };
  const auto found = std::ranges::lower_bound(cursors_, partition, {}, partition_of);
  if (found == cursors_.end() || partition_of(*found) != partition) return std::nullopt;
  return static_cast<std::size_t>(found - cursors_.begin());
}

void Replay::suspend(std::uint32_t partition) {
  const std::optional<std::size_t> number = cursor_of(partition);
  if (!number) return;
  cursors_[*number].suspended = true;
  if (std::ranges::count(windows_, *number, &Window::cursor) > 0) drop_windows();
  // An error is met again if it is another partition's.
  std::erase_if(ready_,
                [&](const Result<Slice>& each) { return !each || each->partition() == partition; });
}

void Replay::resume_at(const Position& position) {
  const std::optional<std::size_t> number = cursor_of(position.partition);
  if (!number) return;
  Cursor& cursor = cursors_[*number];
  cursor.planned = cursor.decoded = {
      .offset = position.offset, .epoch = position.epoch, .deletions_epoch = position.epoch};
  cursor.start_offset = 0;
  if (std::exchange(cursor.suspended, false) && !std::exchange(cursor.in_rotation, true)) {
    rotation_.push_back(*number);
  }
}

void Replay::limit_for_background(std::uint64_t end_offset) {
  max_depth_ = 1;
  for (Cursor& cursor : cursors_) cursor.stop_offset = std::min(cursor.stop_offset, end_offset);
}

void Replay::seek_from(std::uint64_t offset) {
  for (Cursor& cursor : cursors_) {
    cursor.planned.offset = cursor.decoded.offset = offset;
    cursor.has_skipped_early_segments = true;
  }
}

void Replay::read_in_small_steps() { max_window_bytes_ = 2 * kSmallWindowBytes; }

// Where the index has passed over every record, or knows a name, there is no reason to doubt it.
std::vector<std::string> Replay::unmatched_names() const {
  if (!condition_ || (!condition_->has_run() && !plan_.query.pruner.is_idle())) return {};
  return condition_->unmatched_names(plan_.query.pruner.fields_used());
}

Result<Slice> Replay::next() { return step(Wait::kForDevice); }

Result<Slice> Replay::next(io::Deadline deadline) {
  while (true) {
    Slice slice = SLUICE_TRY(step_or_subscribe(Wait::kForDevice));
    if (!slice.caught_up() || !follow_ || std::chrono::steady_clock::now() >= deadline)
      return slice;
    wakeups_->event.wait(deadline);
  }
}

Result<Slice> Replay::try_next() {
  SLUICE_TRY(descriptor());
  wakeups_->event.clear();
  return step_or_subscribe(Wait::kNever);
}

Result<int> Replay::descriptor() {
  if (!wakeups_) {
    wakeups_ = std::make_shared<Wakeups>(SLUICE_TRY(io::Event::make()));
    wakeups_->event.set();  // So that a loop that waits first makes its first call.
  }
  return wakeups_->event.descriptor();
}

Result<Slice> Replay::step_or_subscribe(Wait wait) {
  Slice slice = SLUICE_TRY(step(wait));
  if (!slice.caught_up() || !follow_) return slice;
  SLUICE_TRY(descriptor());
  SLUICE_TRY(log_->watch());
  wakeups_->event.clear();
  take_wakeups();
  for (const std::size_t number : idle_) cursors_[number].wake_at_change(wakeups_, number);
  // Whatever came before the subscription is found now, and whatever comes after sets the event.
  const bool closed = log_->context().closed;
  slice = SLUICE_TRY(step(wait));
  if (slice.caught_up() && closed) return closed_error(log_->context().layout.directory());
  return slice;
}

Result<Slice> Replay::step(Wait wait) {
  while (ready_.empty()) {
    fill_pipeline();
    if (windows_.empty()) {
      rejoin_idle_cursors();
      fill_pipeline();
    }
    if (windows_.empty()) {
      queue_.reset();
      return Access::news(Slice::Kind::kCaughtUp, {});
    }
    Window& window = windows_.front();
    SLUICE_TRY(await(window, wait));
    if (window.reads_in_flight > 0) return Access::news(Slice::Kind::kPending, {});

    finish_oldest_window();
  }
  Result<Slice> slice = std::move(ready_.front());
  ready_.pop_front();
  if (slice && !slice->empty()) count_records(*slice);
  return slice;
}

void Replay::fill_pipeline() {
  if (windows_since_rejoin_ >= kRejoinInterval + cursors_.size() / kRejoinInterval) {
    rejoin_idle_cursors();
  }
  while (!rotation_.empty() &&
         (windows_.empty() || (windows_.size() < depth_ && pool_.has_room()))) {
    const std::size_t number = rotation_.front();
    rotation_.pop_front();
    Cursor& cursor = cursors_[number];
    Window& window = windows_.emplace_back(Window{.cursor = number, .from = cursor.planned});
    Result<bool> planned = plan(cursor, window);
    if (planned && !*planned) {
      windows_.pop_back();
      cursor.in_rotation = false;
      if (!cursor.is_waiting()) idle_.push_back(number);
      continue;
    }
    const Result<> started = planned ? start_reads(window) : std::unexpected(planned.error());
    if (!started) window.error = started.error();
    pool_.take(window.read_bytes);
    ++windows_since_rejoin_;
    cursor.planned.offset = window.end_offset;
    cursor.paused = !started || window.holds_up_cursor();
    if (!cursor.paused) rotation_.push_back(number);
  }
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
  if (const bool looks = at_end ? follow_ : is_between_segments; looks || known.lacks_last()) {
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
      pool_.has_room() ? window_bytes_ : std::min(window_bytes_, kSmallWindowBytes);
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
    cursor.planned.epoch = from.epoch = state.epoch;
    return tell(Slice::Kind::kRewound, {partition, offset, from.offset, from.offset - offset},
                offset);
  }
  if (at_end) return false;
  if (from.offset >= state.first_offset) return false;
  return tell(Slice::Kind::kExpired,
              {partition, from.offset, state.first_offset, state.first_offset - from.offset},
              state.first_offset);
}

Result<> Replay::start_reads(Window& window) {
  if (window.extents.empty()) return {};
  if (!queue_) queue_.emplace(pool_);
  window.buffer = SLUICE_TRY((*queue_)->buffers().acquire(window.read_bytes));
  for (Extent& extent : window.extents) {
    ++window.reads_in_flight;
    const std::span<char> bytes =
        window.buffer->bytes().subspan(extent.position_in_buffer, extent.size_bytes);
    queue_->submit({.kind = io::Request::Kind::kRead,
                    .file = window.segment->file().file,
                    .position = extent.position,
                    .buffer = window.buffer,
                    .bytes = bytes,
                    .on_done = [this, &window, &extent, bytes](io::Result<std::size_t> result) {
                      --window.reads_in_flight;
                      if (!result && result.error().number == EIO && skip_bad_blocks_)
                        result = read_around_bad_blocks(*window.segment->file().file,
                                                        extent.position, bytes);
                      if (!result) window.error = as_error(result.error());
                      extent.filled_bytes = result.value_or(0);
                      stats_.bytes_read += extent.filled_bytes;
                    }});
  }
  return {};
}

Result<> Replay::await(const Window& window, Wait wait) {
  if (!queue_) return {};
  const PacedQueue& queue = *queue_;
  if (wait == Wait::kNever) SLUICE_TRY(queue->announce_to(&wakeups_->event));
  const bool was_ready = window.reads_in_flight == 0;
  while (wait == Wait::kForDevice && window.reads_in_flight > 0) queue->wait(nullptr, io::kNever);
  // Even if this window is ready, so that the device works on the next while it is decoded.
  if (wait == Wait::kNever || was_ready || queue_->is_pacing()) queue->poll();
  return {};
}

void Replay::finish_oldest_window() {
  Window& window = windows_.front();
  Cursor& cursor = cursors_[window.cursor];
  const Decoded decoded =
      window.error ? Decoded{} : decoder_.decode(window, cursor.log().partition());
  if (window.is_pinpointed && !decoded.losses.empty()) {
    // Only a window with the whole run tells of each lost record exactly once.
    planner_.stop_pinpointing();
    drop_windows();
    return;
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
    return;
  }
  if (Result<> delivered = deliver(cursor, window, decoded); !delivered) {
    ready_.emplace_back(std::unexpected(std::move(delivered).error()));
    drop_windows();
    return;
  }

  cursor.decoded.offset = window.end_offset;
  count_chunks(cursor, window, decoded);
  if (window.holds_up_cursor()) {
    cursor.paused = false;
    cursor.planned = cursor.decoded;
    rotation_.push_back(window.cursor);
  }
  if (!window.chunks.empty()) {
    depth_ = std::min(2 * depth_, max_depth_);
    window_bytes_ = std::clamp(4 * window_bytes_, kSmallWindowBytes, max_window_bytes_);
  }
  pool_.give_back(window.read_bytes);
  windows_.pop_front();
  if (windows_.empty() && !pool_.has_room()) queue_.reset();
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
  queue_.reset();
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
