#include "engine/write/publisher.h"

#include <chrono>

#include "engine/write/segment_upkeep.h"

namespace sluice::engine {
namespace {

constexpr auto kPublishInterval = std::chrono::milliseconds(1);
constexpr auto kQuietInterval = std::chrono::milliseconds(250);

}  // namespace

void IdleSync::note_write() {
  written_lately_ = true;
  if (!std::exchange(timer_running_, true)) check_later();
}

void IdleSync::check_later() {
  written_lately_ = false;
  stream_->runtime.publisher().post_after(kQuietInterval, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    if (self->written_lately_) {
      self->check_later();
      return;
    }
    self->timer_running_ = false;
    // It only adds proof of what is flushed, so nothing depends on its success.
    self->stream_->runtime.housekeeper(0).post(
        [stream = self->stream_] { std::ignore = stream->state.sync(); });
  });
}

void Publisher::poke() {
  has_news_ = true;
  if (ticking_ || ticking_.exchange(true)) return;
  log_->stream()->runtime.publisher().post([self = shared_from_this()] { self->tick(); });
}

void Publisher::tick() {
  StreamContext& stream = *log_->stream();
  if (!has_news_.exchange(false)) {
    ticking_ = false;
    if (has_news_) poke();
    return;
  }
  const Result<PartitionState> state = log_->publish();
  if (state) {
    idle_sync_->note_write();
    const auto index = log_->last_index();
    if (index && index->has_page_to_store(state->flushed_offset) &&
        !storing_index_.exchange(true)) {
      housekeeper_.post([self = shared_from_this()] {
        self->storing_index_ = false;
        store_index_pages(*self->log_);
      });
    }
  } else if (state.error().code != ErrorCode::kClosed) {
    stream.notices.add("other processes may not see the newest records: " + state.error().message);
  }
  stream.runtime.publisher().post_after(kPublishInterval, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->tick();
  });
}

}  // namespace sluice::engine
