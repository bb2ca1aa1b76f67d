// How a PartitionLog learns from the files what another process, or an earlier one, has written.
#include <algorithm>
#include <utility>

#include "engine/directory/stream_directory.h"
#include "engine/partition/partition_log.h"
#include "engine/segment/listing.h"

namespace sluice::engine {
namespace {

constexpr int kMaxLoadTries = 100;

// A segment that was sealed already stays, with what is known about it.
SegmentList with_known_segments(const SegmentList& found, const SegmentList& known) {
  std::vector<std::shared_ptr<Segment>> segments(found.begin(), found.end());
  for (std::size_t number = 0; number + 1 < found.size(); ++number) {
    const std::size_t next = known.count_through(found[number].base_offset());
    if (next > 0 && next < known.size() && known[next - 1].name() == found[number].name() &&
        known[next].base_offset() == found[number + 1].base_offset()) {
      segments[number] = known.all()[next - 1];
    }
  }
  return SegmentList(segments);
}

}  // namespace

Result<> PartitionLog::look_for_news(Look look, bool needs_last) {
  const StreamContext& shared = *stream();
  // Once a writer has closed, another may have changed the files.
  const bool observing =
      shared.role == Role::kObserver ? look != Look::kNot : shared.closed && look == Look::kNow;
  const auto suffices = [&] { return loaded_ && !(needs_last && lacks_last_); };
  if (!observing && suffices()) return {};
  const std::scoped_lock lock(load_mutex_);
  needs_last_ |= needs_last;
  if (!suffices()) observed_.reset();
  const bool must_read =
      !suffices() ||
      (observing && (changed_.exchange(false) || look == Look::kNow || !shared.watched));
  if (!must_read) return {};
  Result<> refreshed = refresh();
  if (!refreshed) changed_ = true;
  return refreshed;
}

Result<> PartitionLog::refresh() {
  for (int tries = 1;; ++tries) {
    const Observed observed = SLUICE_TRY(observe());
    if (loaded_ && observed == observed_) return {};
    // If following fails, the segment may just have gone, and a full load tells.
    if (!follow(observed)) {
      Result<Snapshot> found = read_files(observed);
      // With no writer, the scan takes every whole run. That is right only if none has begun to
      // write meanwhile, and a writer changes the slot before it does.
      // With one, only a trim or a rewrite can have upset the listing.
      const Observed after = SLUICE_TRY(observe());
      const bool steady =
          after == observed || (found && observed.writer_publishing && after.published &&
                                after.published->same_history(*observed.published));
      if (!steady && tries < kMaxLoadTries) continue;
      install(SLUICE_TRY(std::move(found)));
    }
    observed_ = observed;
    return {};
  }
}

Result<PartitionLog::Observed> PartitionLog::observe() const {
  StreamContext& shared = *stream();
  if (shared.role == Role::kObserver) SLUICE_TRY(shared.check_not_deleted());
  // A writer seldom asks, and the stream's probe would keep a second descriptor of its lock file.
  WriterProbe passing_probe(shared.disk, shared.layout);
  WriterProbe& probe = shared.role == Role::kWriter ? passing_probe : shared.writer_probe;
  // In this order: a slot that is read after the lock was seen is the live writer's.
  const bool publishing = SLUICE_TRY(probe.publishing());
  std::optional<PartitionState> published = SLUICE_TRY(shared.state.read(partition()));
  // A swap that its writer did not live to end is over all the same.
  if (published && (!publishing || shared.may_write())) {
    published->epoch = std::max(published->epoch, published->deletions_epoch);
  }
  return Observed{published, publishing && published && published->open()};
}

Result<Snapshot> PartitionLog::read_files(const Observed& observed) {
  StreamContext& shared = *stream();
  SegmentListing listing = SLUICE_TRY(list_segments(
      *context_,
      observed.writer_publishing ? std::optional(observed.published->revision) : std::nullopt));
  const std::optional<PartitionState> known =
      observed.published.transform([&](const auto& state) { return listing.with_cut(state); });
  const PartitionState published = known.value_or(PartitionState{});
  if (shared.role == Role::kObserver && !shared.is_replicated) {
    shared.is_replicated = SLUICE_TRY(holds_replica(shared.disk, shared.layout));
  }
  ScanBounds bounds{.flushed_offset = published.flushed_offset};
  if (observed.writer_publishing || shared.is_replicated) {
    bounds = {published.confirmed_offset, published.confirmed_offset};
  }
  if (observed.writer_publishing) {
    std::erase_if(listing.logs, [&](const SegmentName& name) {
      return name.base_offset > published.segment_base;
    });
  } else if (!observed.published && !listing.logs.empty()) {
    shared.notices.add(shared.state.path() + " is missing or damaged; the segments are used");
  }

  const std::span<const SegmentName> names = listing.untrimmed(published.first_offset);
  // A live writer, or one that closed, has said where the end is.
  if (!needs_last_ && shared.role == Role::kObserver && observed.published &&
      (observed.writer_publishing || !published.open()) && names.size() > 1 &&
      names.back().base_offset == published.segment_base) {
    return Snapshot::from_names(context_, names, published);
  }

  std::optional<OpenSegment::Loaded> last;
  if (!listing.logs.empty()) {
    SegmentFile file = SLUICE_TRY(SegmentFile::open(*context_, listing.logs.back()));
    const auto trust = observed.published && !published.open() ? OpenSegment::Trust::kClosed
                                                               : OpenSegment::Trust::kDirectory;
    last = SLUICE_TRY(OpenSegment::load(*context_, std::move(file), bounds, trust));
    // What a dead writer left may only be in a cache. A read-only file system has none to flush.
    if (last->scan.flushed_offset < last->scan.end.offset) {
      std::ignore = last->segment->file().file->sync();
    }
  }
  Snapshot found = Snapshot::assemble(context_, names, last, known);
  if (last && last->scan.bad_block_after_end && !observed.writer_publishing && found.state.open()) {
    const std::string doubt = "part of " + last->segment->file().file->path() +
                              " cannot be read; it may hold records from offset " +
                              std::to_string(last->scan.next_offset()) + " on";
    shared.notices.add(doubt);
    found.doubt_of_end = std::make_shared<const Error>(fail(ErrorCode::kIo, doubt).error());
  }
  return found;
}

bool PartitionLog::follow(const Observed& observed) {
  const std::optional<Snapshot> known = known_snapshot();
  if (!known || !known->last_index || !observed.writer_publishing || !observed_ ||
      !observed_->writer_publishing || !observed.published->same_history(*observed_->published) ||
      observed.published->segment_base != known->state.segment_base) {
    return false;
  }
  const std::uint64_t confirmed_offset = observed.published->confirmed_offset;
  const auto segment = known->segments.last().open();
  if (!segment || !(*segment)->follow(confirmed_offset)) return false;
  const std::scoped_lock lock(mutex_);
  current_.state.confirmed_offset = std::max(current_.state.confirmed_offset, confirmed_offset);
  current_.state.flags =
      observed.published->flags | (known->state.flags & PartitionState::kHasGaps);
  return true;
}

void PartitionLog::install(Snapshot found) {
  found.is_replica = stream()->is_replicated;
  auto lock = lock_current();
  found.segments = with_known_segments(found.segments, current_.segments);
  flushed_offset_ = found.state.flushed_offset;
  first_offset_ = found.state.first_offset;
  ++removals_;
  const SegmentList now = found.segments;
  const Snapshot before = std::exchange(current_, std::move(found));
  const bool may_have_evictions = current_.state.revision != before.state.revision;
  cached_writes_.clear();
  if (stream()->closed) producers_.reset();
  lacks_last_ = current_.lacks_last();
  loaded_ = true;
  lock.unlock();
  for (const auto& segment : before.segments) {
    const std::size_t count = now.count_through(segment->base_offset());
    if (count == 0 || now.all()[count - 1] != segment) {
      segment->retire();
    } else if (may_have_evictions) {
      segment->close_if_evicted();
    }
  }
}

}  // namespace sluice::engine
