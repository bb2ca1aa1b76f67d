#include "serve/subscription.h"

#include <poll.h>

#include "common/outcome.h"
#include "serve/wire/frame.h"

namespace sluice::serve {
namespace {

using Holding = ReadScheduler::Holding;

// Unless it has only one message.
constexpr std::size_t kMaxChunkBytes = std::size_t{128} << 10;
// A turn starts no further chunk once it has made this much.
constexpr std::size_t kTurnBytes = std::size_t{32} << 10;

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

void Subscription::start(const Position& position) {
  stop();
  position_ = position;
  wake();
}

void Subscription::stop() {
  position_.reset();
  encoded_.clear();
  encoded_.shrink_to_fit();
  encoded_sent_bytes_ = 0;
  park();
}

void Subscription::park() {
  unsent_ = {};
  slice_ = {};
  readable_.reset();
  reader_.reset();
  awaiting_ = Awaiting::kNothing;
  scheduler_.note(*this, Holding::kNothing);
}

void Subscription::add_credit(std::uint16_t credit) {
  credit_ += credit;
  wake();
}

void Subscription::wake(bool first) {
  const bool has_work =
      (awaiting_ == Awaiting::kNothing && !waiting_for_lane_) || !encoded_.empty();
  if (!position_ || credit_ == 0 || !has_work || waiting_for_room_) return;
  if (!std::exchange(queued_, true)) scheduler_.enqueue(weak_from_this(), first);
}

void Subscription::wait_for_room() {
  waiting_for_room_ = true;
  connection_.when_room([weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->waiting_for_room_ = false;
      self->wake();
    }
  });
}

void Subscription::take_turn() {
  queued_ = false;
  if (!position_ || credit_ == 0) return;
  if (!connection_.has_room()) {
    wait_for_room();
    return;
  }
  if (!encoded_.empty()) {
    send_encoded();
  } else {
    if (unsent_.empty()) fetch();
    if (!unsent_.empty()) encode_some();
  }
  wake();
}

Result<> Subscription::open_reader() {
  Reader reader = SLUICE_TRY(place().stream->handle.reader(
      {.filter = setup_.filter, .partitions = {place().partition}, .resume = {*position_}}));
  const int descriptor = SLUICE_TRY(reader.descriptor());
  readable_ = SLUICE_TRY(loop_.watch(descriptor));
  reader_ = std::make_shared<Reader>(std::move(reader));
  return {};
}

void Subscription::fetch() {
  if (awaiting_ != Awaiting::kNothing || waiting_for_lane_) return;
  if (setup_.filter.where) {
    waiting_for_lane_ = true;
    scheduler_.queue_for_lane([self = shared_from_this()] { self->fetch_on_lane(); });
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
    scheduler_.leave_lane();
    if (position_ && reader == reader_) take(std::move(slice));
    wake(true);
  };
  if (!reader_) {
    finish(opened ? Result<Slice>() : std::unexpected(opened.error()));
    return;
  }
  scheduler_.note(*this, Holding::kNothing);  // So that it is not parked there.
  loop_.offload(
      Lane::kFilters, [reader = reader_] { return next_without_pending(*reader); }, finish);
}

void Subscription::take(Result<Slice> slice) {
  if (!slice && !encoded_.empty()) {
    park();  // The fault is met again once the records before it are sent.
    return;
  }
  if (!slice) {
    stop();
    setup_.on_failure(slice.error());
    return;
  }
  slice_ = *std::move(slice);
  unsent_ = slice_.records();
  if (slice_.caught_up() || slice_.kind() == Slice::Kind::kPending) {
    awaiting_ = slice_.caught_up() ? Awaiting::kRecords : Awaiting::kDevice;
    scheduler_.note(*this, slice_.caught_up() ? Holding::kNothing : Holding::kDeviceReads);
    readable_->arm([this] { on_readable(); });
    return;
  }
  // The protocol has no word for records that have expired: the offsets just jump.
  if (unsent_.empty()) position_ = slice_.position();
  if (!unsent_.empty()) place().note_offset(unsent_.back().offset());
  scheduler_.note(*this, Holding::kBuffers);
}

void Subscription::on_readable() {
  const bool was_at_device = std::exchange(awaiting_, Awaiting::kNothing) == Awaiting::kDevice;
  if (was_at_device) scheduler_.note(*this, Holding::kBuffers);
  wake(was_at_device);
}

void Subscription::encode_some() {
  bool go_on = true;
  for (std::size_t made_bytes = 0; go_on && made_bytes < kTurnBytes && !unsent_.empty();) {
    const bool has_credit = credit_ > 0;
    if (!has_credit && unsent_.front().body().size() > kTurnBytes) break;
    std::string& out = has_credit ? connection_.output() : encoded_;
    if (has_credit) --credit_;
    const std::size_t bytes_before = out.size();
    go_on = encode_chunk(
        out, std::min(has_credit ? kMaxChunkBytes : kTurnBytes, setup_.max_frame_bytes));
    made_bytes += out.size() - bytes_before;
  }
  if (!unsent_.empty()) {
    scheduler_.note(*this, Holding::kBuffers);
    return;
  }
  position_ = slice_.position();
  // Even without credit: a reader that finds itself at the end gives up its buffers.
  fetch();
}

bool Subscription::encode_chunk(std::string& out, std::size_t max_bytes) {
  const RecordView& first = unsent_.front();
  const auto time = std::chrono::floor<std::chrono::milliseconds>(first.append_time());
  const std::uint64_t newest_offset = place().stream->newest_offsets[place().partition];
  ChunkFrame chunk(
      out, {.subscription = setup_.id,
            .committed_offset = setup_.deliver_v2 ? std::optional(newest_offset) : std::nullopt,
            .first_offset = first.offset(),
            .timestamp_ms = time.time_since_epoch().count()});

  for (std::uint64_t offset = first.offset();
       !unsent_.empty() && unsent_.front().offset() == offset; ++offset) {
    const RecordView& record = unsent_.front();
    stored_.assign_record(record.body(), record.encoding(), record.headers());
    if (!chunk.add(max_bytes, [&] { stored_.append_message(out, setup_.dialect); })) return false;
    position_ = slice_.position_after(record);
    unsent_ = unsent_.subspan(1);
  }
  return true;
}

void Subscription::send_encoded() {
  FieldReader frames(std::string_view(encoded_).substr(encoded_sent_bytes_));
  for (; credit_ > 0 && !frames.empty(); --credit_) frames.take_counted<std::uint32_t>();
  const std::size_t end = encoded_.size() - frames.rest().size();
  connection_.output().append(encoded_, encoded_sent_bytes_, end - encoded_sent_bytes_);
  encoded_sent_bytes_ = end;
  if (!frames.empty()) return;
  encoded_.clear();
  encoded_.shrink_to_fit();
  encoded_sent_bytes_ = 0;
}

}  // namespace sluice::serve
