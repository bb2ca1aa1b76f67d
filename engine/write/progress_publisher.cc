#include "engine/write/progress_publisher.h"

#include <chrono>

namespace sluice::engine {
namespace {

constexpr auto kPublishInterval = std::chrono::milliseconds(1);
constexpr auto kQuietInterval = std::chrono::milliseconds(250);
// Other processes scan the runs that the index file lacks.
constexpr std::uint64_t kWorthStoringBytes = std::uint64_t{256} << 10;

bool has_index_page_to_store(const Snapshot& snapshot) {
  return snapshot.state.open() && snapshot.last_index &&
         snapshot.last_index->has_page_to_store(snapshot.state.flushed_offset);
}

enum class Pages { kFull, kFlushed };

// An index can be rebuilt, so failing to store it is no error.
void store_index_pages(PartitionLog& log, Pages pages) {
  StreamContext& stream = *log.stream();
  const Result<Snapshot> snapshot = log.snapshot();
  if (!snapshot || !stream.may_write() || !snapshot->state.open() || !snapshot->last_index) return;
  index::SegmentIndex& index = *snapshot->last_index;
  const std::uint64_t flushed_offset = snapshot->state.flushed_offset;
  if (pages == Pages::kFull ? !index.has_page_to_store(flushed_offset)
                            : index.unstored_log_bytes() < kWorthStoringBytes) {
    return;
  }
  const auto file =
      stream.disk.open(log.context()->path(snapshot->segments.last().name(), Layout::kIndexSuffix),
                       io::Access::kCreate, io::Caching::kCached);
  if (!file) return;
  std::ignore = pages == Pages::kFull ? index.store(**file, flushed_offset)
                                      : index.store_flushed(**file, flushed_offset);
}

}  // namespace

void ProgressPublisher::poke(const std::shared_ptr<Partition>& partition) {
  if (partition->has_news || partition->has_news.exchange(true)) return;
  with_news_.push(partition);
  start_ticking();
}

void ProgressPublisher::start_ticking() {
  if (ticking_.exchange(true)) return;
  stream_->runtime.publisher().post([self = shared_from_this()] { self->tick(); });
}

void ProgressPublisher::tick() {
  if (with_news_.empty()) {
    ticking_ = false;
    if (!with_news_.empty()) start_ticking();
    return;
  }
  with_news_.drain([&](const std::shared_ptr<Partition>& partition) {
    io::insist([&] { publish(partition); });
  });
  stream_->runtime.publisher().post_after(kPublishInterval, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->tick();
  });
}

void ProgressPublisher::publish(const std::shared_ptr<Partition>& partition) {
  partition->has_news = false;
  if (const auto published = partition->log->publish(); !published) {
    if (published.error().code == ErrorCode::kClosed) return;
    stream_->notices.add("other processes may not see the newest records: " +
                         published.error().message);
    return;
  }
  written_lately_ = true;
  if (!std::exchange(sync_is_due_, true)) sync_once_quiet();
  if (!std::exchange(partition->is_to_review, true)) review_later(partition);
  if (has_index_page_to_store(*partition->log->known_snapshot()) &&
      !partition->storing_index.exchange(true)) {
    partition->housekeeper.post([partition] {
      partition->storing_index = false;
      store_index_pages(*partition->log, Pages::kFull);
    });
  }
}

void ProgressPublisher::review_later(const std::shared_ptr<Partition>& partition) {
  stream_->runtime.publisher().post_after(
      review_delay_, [weak = std::weak_ptr(partition), weak_self = weak_from_this()] {
        const auto alive = weak.lock();
        const auto self = weak_self.lock();
        if (!alive || !self) return;
        alive->is_to_review = false;
        alive->housekeeper.post([log = alive->log, self] {
          if (!self->seal_if_it_pays_(log->partition())) store_index_pages(*log, Pages::kFlushed);
        });
      });
}

void ProgressPublisher::sync_once_quiet() {
  written_lately_ = false;
  stream_->runtime.publisher().post_after(kQuietInterval, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    // The next roll reports a failure.
    std::ignore = without_exceptions([&] { return self->stream_->clock.read_and_anchor(); });
    if (self->written_lately_) {
      self->sync_once_quiet();
      return;
    }
    self->sync_is_due_ = false;
    // It only adds proof of what is flushed, so nothing depends on its success.
    self->stream_->runtime.housekeeper(0).post(
        [stream = self->stream_] { std::ignore = stream->state.sync(); });
  });
}

}  // namespace sluice::engine
