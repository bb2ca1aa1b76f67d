#include "server/broker/subscription.h"

#include <poll.h>

#include <algorithm>

#include "common/outcome.h"
#include "common/text.h"

namespace sluice::server {
namespace {

using Holding = ReadScheduler::Holding;

// Waits for the device, unlike try_next, and at the end arms the descriptor, unlike next.
Result<Slice> next_without_pending(Reader& reader) {
  const int descriptor = SLUICE_TRY(reader.descriptor());
  while (true) {
    Result<Slice> slice = reader.try_next();
    if (!slice || slice->kind() != Slice::Kind::kPending) return slice;
    pollfd wanted{.fd = descriptor, .events = POLLIN};
    ::poll(&wanted, 1, -1);
  }
}

}  // namespace

void Subscription::start(const Position& position, bool is_bare_offset) {
  stop();
  position_ = position;
  is_bare_offset_ = is_bare_offset && partition_.stream->config.compact;
  wake();
}

void Subscription::stop() {
  position_.reset();
  has_missed_deletions_ = false;
  discard_held();
  park();
}

void Subscription::reopen() {
  park();
  wake();
}

void Subscription::park() {
  unsent_ = {};
  slice_ = {};
  readable_.reset();
  reader_.reset();
  awaiting_ = Awaiting::kNothing;
  broker_.scheduler.note(*this, Holding::kNothing);
}

void Subscription::wake(bool first) {
  const bool has_work = (awaiting_ == Awaiting::kNothing && !waiting_for_lane_) || holds_records();
  if (!position_ || !has_work || !can_send()) return;
  if (!std::exchange(queued_, true)) broker_.scheduler.enqueue(weak_from_this(), first);
}

void Subscription::take_turn() {
  queued_ = false;
  if (!position_ || !can_send()) return;
  send_some();
  wake();
}

std::span<const RecordView> Subscription::fetch_records() {
  if (unsent_.empty()) fetch();
  if (selection_.keeps_all()) return unsent_;
  const auto is_kept = [this](const RecordView& record) { return selection_.keeps(record); };
  const auto first = std::ranges::find_if(unsent_, is_kept);
  if (first == unsent_.end() && !unsent_.empty()) {
    pass_records(unsent_.size());
    return {};
  }
  unsent_ = {first, unsent_.end()};
  return {unsent_.begin(), std::ranges::find_if_not(unsent_, is_kept)};
}

void Subscription::pass_records(std::size_t count) {
  if (count > 0) position_ = slice_.position_after(unsent_[count - 1]);
  unsent_ = unsent_.subspan(count);
  if (!unsent_.empty()) {
    broker_.scheduler.note(*this, Holding::kBuffers);
    return;
  }
  position_ = slice_.position();
  // Even if the client can take no more: a reader that finds itself at the end gives up its
  // buffers.
  fetch();
}

Result<> Subscription::open_reader() {
  ReaderOptions options{.from = From::offset(position_->offset),
                        .filter = selection_.filter(),
                        .partitions = {partition_.number}};
  if (!is_bare_offset_) options.resume = {*position_};
  Reader reader = SLUICE_TRY(partition_.stream->handle.reader(options));
  const int descriptor = SLUICE_TRY(reader.descriptor());
  readable_ = SLUICE_TRY(broker_.loop.watch(descriptor));
  reader_ = std::make_shared<Reader>(std::move(reader));
  return {};
}

void Subscription::fetch() {
  if (awaiting_ != Awaiting::kNothing || waiting_for_lane_) return;
  if (selection_.filter().where) {
    waiting_for_lane_ = true;
    broker_.scheduler.queue_for_lane([self = shared_from_this()] { self->fetch_on_lane(); });
    return;
  }
  const Result<> opened = reader_ ? Result<>() : open_reader();
  take(opened ? reader_->try_next() : std::unexpected(opened.error()));
}

void Subscription::fetch_on_lane() {
  const Result<> opened = reader_ || !position_ ? Result<>() : open_reader();
  // If it has been stopped or has started anew meanwhile, the slice is of no use.
  const auto finish = [this, alive = shared_from_this(), reader = reader_](Result<Slice> slice) {
    waiting_for_lane_ = false;
    broker_.scheduler.leave_lane();
    if (position_ && reader == reader_) take(std::move(slice));
    wake(true);
  };
  if (!reader_) {
    finish(opened ? Result<Slice>() : std::unexpected(opened.error()));
    return;
  }
  broker_.scheduler.note(*this, Holding::kNothing);  // So that it is not parked there.
  broker_.loop.offload(
      Lane::kFilters, [reader = reader_] { return next_without_pending(*reader); }, finish);
}

void Subscription::take(Result<Slice> slice) {
  if (!slice && holds_records()) {
    park();  // The fault is met again once the records before it are sent.
    return;
  }
  if (!slice) {
    stop();
    // The catalog tells the users of a stream that it has deleted.
    if (!partition_.stream->gone) on_failure_(slice.error());
    return;
  }
  slice_ = *std::move(slice);
  unsent_ = slice_.records();
  if (slice_.kind() != Slice::Kind::kPending) is_bare_offset_ = false;
  if (slice_.caught_up() || slice_.kind() == Slice::Kind::kPending) {
    awaiting_ = slice_.caught_up() ? Awaiting::kRecords : Awaiting::kDevice;
    broker_.scheduler.note(*this, slice_.caught_up() ? Holding::kNothing : Holding::kDeviceReads);
    readable_->arm([this] { on_readable(); });
    return;
  }
  if (unsent_.empty()) {
    take_news();
    return;
  }
  partition_.note_offset(unsent_.back().offset());
  broker_.scheduler.note(*this, Holding::kBuffers);
}

// Clients have no word for records that are gone: their offsets just jump. So the log is told.
void Subscription::take_news() {
  position_ = slice_.position();
  const bool missed_deletions = slice_.kind() == Slice::Kind::kDeletionsMissed;
  has_missed_deletions_ |= missed_deletions;
  // If it were parked now, it would hear the same again, and might never get further.
  broker_.scheduler.note(*this, missed_deletions ? Holding::kNothing : Holding::kBuffers);
  if (!missed_deletions && slice_.kind() != Slice::Kind::kExpired) return;
  if (std::exchange(has_logged_loss_, true)) return;
  broker_.log.warn(fmt::format("a subscription to {} was too late for {} within offsets {} to {}",
                               cli::excerpt(partition_.name()),
                               missed_deletions ? "tombstones" : "records",
                               slice_.loss().first_offset, slice_.loss().end_offset - 1));
}

void Subscription::on_readable() {
  const bool was_at_device = std::exchange(awaiting_, Awaiting::kNothing) == Awaiting::kDevice;
  if (was_at_device) broker_.scheduler.note(*this, Holding::kBuffers);
  wake(was_at_device);
}

}  // namespace sluice::server
