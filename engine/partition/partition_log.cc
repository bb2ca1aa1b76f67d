#include "engine/partition/partition_log.h"

#include <algorithm>
#include <cerrno>
#include <limits>
#include <utility>

namespace sluice::engine {
namespace {

constexpr int kMaxLoadTries = 100;

std::uint64_t base_of(const std::shared_ptr<Segment>& segment) { return segment->base_offset(); }

}  // namespace

PartitionContents PartitionContents::assemble(const std::shared_ptr<StreamContext>& stream,
                                              std::uint32_t partition,
                                              std::span<const std::uint64_t> base_offsets,
                                              const std::optional<OpenSegment::Loaded>& last,
                                              const std::optional<PartitionState>& published) {
  PartitionContents contents{
      .state = published.value_or(PartitionState{.flags = PartitionState::kOpen})};
  PartitionState& state = contents.state;
  state.confirmed_offset = state.flushed_offset;
  if (!last) return contents;
  base_offsets = untrimmed(base_offsets, state.first_offset);

  for (std::size_t number = 0; number + 1 < base_offsets.size(); ++number) {
    contents.segments.push_back(std::make_shared<Segment>(stream, partition, base_offsets[number],
                                                          base_offsets[number + 1]));
  }
  const std::optional<SegmentHeader>& header = last->segment->file().header;
  contents.last_index = last->segment->index();
  contents.segments.push_back(
      std::make_shared<Segment>(stream, partition, contents.last_index, header));

  if (!published) state.first_offset = base_offsets.front();
  state.confirmed_offset = last->scan.next_offset();
  state.flushed_offset = last->scan.flushed_offset;
  state.segment_base = base_offsets.back();
  state.epoch =
      std::max({state.epoch, contents.last_index->summary().epoch, header ? header->epoch : 0});
  return contents;
}

Result<PartitionState> PartitionLog::state(Look look) {
  // Once a writer has closed, another may have changed the files.
  const bool following =
      stream_->role == Role::kFollower ? look != Look::kNot : stream_->closed && look == Look::kNow;
  if (following || !loaded_) {
    const std::scoped_lock lock(load_mutex_);
    if (!loaded_ ||
        (following && (changed_.exchange(false) || look == Look::kNow || !stream_->watched))) {
      const Result<> refreshed = refresh();
      if (!refreshed) changed_ = true;
      SLUICE_TRY(refreshed);
    }
  }
  const auto lock = lock_current();
  return contents_.state;
}

Result<PartitionState> PartitionLog::certain_state(Look look) {
  SLUICE_TRY(state(look));
  if (const auto lock = lock_current(); !contents_.doubt_of_end) return contents_.state;
  // The error may have passed.
  const std::scoped_lock load_lock(load_mutex_);
  observed_.reset();
  SLUICE_TRY(refresh());
  const auto lock = lock_current();
  if (contents_.doubt_of_end) return std::unexpected(*contents_.doubt_of_end);
  return contents_.state;
}

std::optional<PartitionState> PartitionLog::known_state() {
  const auto lock = lock_current();
  return loaded_ ? std::optional(contents_.state) : std::nullopt;
}

PartitionLog::Stretch PartitionLog::stretch_at(std::uint64_t offset) {
  const auto lock = lock_current();
  const auto& segments = contents_.segments;
  const auto after = std::ranges::upper_bound(segments, offset, {}, base_of);
  return {after == segments.begin() ? nullptr : *std::prev(after),
          after == segments.end() ? contents_.state.confirmed_offset : base_of(*after)};
}

std::vector<std::shared_ptr<Segment>> PartitionLog::segments() {
  const auto lock = lock_current();
  return contents_.segments;
}

std::shared_ptr<index::SegmentIndex> PartitionLog::last_index() {
  const auto lock = lock_current();
  return contents_.last_index;
}

CachedWrite PartitionLog::cached_write(std::uint64_t first_offset) {
  const std::scoped_lock lock(mutex_);
  const auto entry = std::ranges::lower_bound(cached_writes_, first_offset, {},
                                              [](const auto& each) { return each.first; });
  return entry != cached_writes_.end() && entry->first == first_offset ? entry->second
                                                                       : CachedWrite{};
}

Result<ProducerTable> PartitionLog::producers() {
  return with_steady_view([&](const PartitionState&) { return read_producers(); });
}

Result<ProducerTable> PartitionLog::read_producers() {
  // Keeps the segments as they are: a writer has appended nothing while its table is unknown.
  const std::scoped_lock load_lock(load_mutex_);
  if (const auto lock = lock_current(); producers_) return *producers_;
  ProducerTable producers = SLUICE_TRY(load_producers(*stream_, segments()));
  if (const auto lock = lock_current(); stream_->may_write()) producers_ = producers;
  return producers;
}

Result<std::optional<Mark>> PartitionLog::mark_of(std::string_view name) {
  const auto find = [&](const ProducerTable& table) {
    const auto entry = table.find(name);
    return entry == table.end() ? std::nullopt : std::optional(entry->second);
  };
  if (const auto lock = lock_current(); producers_) return find(*producers_);
  return find(SLUICE_TRY(producers()));
}

void PartitionLog::note_change() {
  changed_ = true;
  waiters_.wake_all();
}

void PartitionLog::replace(PartitionContents contents, ProducerTable producers) {
  {
    const std::scoped_lock load_lock(load_mutex_);
    install(std::move(contents));
    const std::scoped_lock lock(mutex_);
    producers_ = std::move(producers);
  }
  waiters_.wake_all();
}

void PartitionLog::add_segment(const SegmentHeader& header) {
  auto index = std::make_shared<index::SegmentIndex>(header.generation, header.start());
  auto segment = std::make_shared<Segment>(stream_, partition_, index, header);
  std::shared_ptr<Segment> before;
  {
    const auto lock = lock_current();
    auto& segments = contents_.segments;
    // An unreadable segment with no records gives its name to the new one.
    if (!segments.empty() && base_of(segments.back()) == segment->base_offset()) {
      segments.pop_back();
    } else if (!segments.empty()) {
      before = segments.back();
    }
    segments.push_back(segment);
    contents_.last_index = std::move(index);
    contents_.state.segment_base = segment->base_offset();
  }
  if (before) before->seal(segment->base_offset());
}

void PartitionLog::mark_closed() {
  const auto lock = lock_current();
  contents_.state.flags &= ~PartitionState::kOpen;
}

bool PartitionLog::trim(std::uint64_t first_offset) {
  std::vector<std::shared_ptr<Segment>> dropped;  // Closed after the lock is released.
  const auto lock = lock_current();
  PartitionState& state = contents_.state;
  state.first_offset = std::max(state.first_offset, std::min(first_offset, state.flushed_offset));
  auto& segments = contents_.segments;
  const auto after = std::ranges::upper_bound(segments, state.first_offset, {}, base_of);
  if (after - segments.begin() < 2) return false;
  dropped.assign(segments.begin(), std::prev(after));
  segments.erase(segments.begin(), std::prev(after));
  return true;
}

void PartitionLog::note_rewritten(std::uint64_t base_offset, std::uint64_t end_offset) {
  std::vector<std::shared_ptr<Segment>> dropped;
  const auto lock = lock_current();
  auto& segments = contents_.segments;
  const auto first = std::ranges::lower_bound(segments, base_offset, {}, base_of);
  const auto end = std::ranges::lower_bound(segments, end_offset, {}, base_of);
  dropped.assign(first, end);
  *first = std::make_shared<Segment>(stream_, partition_, base_offset, end_offset);
  segments.erase(std::next(first), end);
  ++contents_.state.revision;
}

void PartitionLog::expect_rewrite(std::uint64_t end_offset) {
  const auto lock = lock_current();
  std::erase_if(cached_writes_, [&](const auto& write) { return write.first < end_offset; });
  ++contents_.state.revision;
}

void PartitionLog::note_rewritten_up_to(std::uint64_t offset) {
  const auto lock = lock_current();
  contents_.state.rewritten_offset = std::max(contents_.state.rewritten_offset, offset);
}

Result<PartitionState> PartitionLog::publish() {
  const std::scoped_lock publish_lock(publish_mutex_);
  const PartitionState current = SLUICE_TRY(state(Look::kNot));
  SLUICE_TRY(stream_->state.write(partition_, current));
  published_offset_ = current.confirmed_offset;
  return current;
}

void PartitionLog::publish_confirms() {
  const std::optional<PartitionState> known = known_state();
  if (known && known->open() && known->confirmed_offset != published_offset_)
    std::ignore = publish();
}

void PartitionLog::close_idle_files() {
  for (const auto& segment : segments()) segment->close_if_idle();
}

Result<> PartitionLog::refresh() {
  for (int tries = 1;; ++tries) {
    const Observed observed = SLUICE_TRY(observe());
    if (loaded_ && observed == observed_) return {};
    const std::optional<PartitionState>& published = observed.published;
    // If following fails, the segment may just have gone, and a full load tells.
    const bool followed =
        loaded_ && observed.writer_publishing && observed_ && observed_->writer_publishing &&
        last_index() && published->same_history(*observed_->published) &&
        published->segment_base == last_index()->start().offset && follow(*published);
    if (!followed) {
      Result<PartitionContents> contents = read_contents(observed);
      // With no writer, the scan takes every whole run. That is right only if none has begun to
      // write meanwhile, and a writer changes the slot before it does.
      // With one, only a trim or a rewrite can have upset the listing.
      const Observed after = SLUICE_TRY(observe());
      const bool steady =
          after == observed || (contents && observed.writer_publishing && after.published &&
                                after.published->same_history(*published));
      if (!steady && tries < kMaxLoadTries) continue;
      install(SLUICE_TRY(std::move(contents)));
    }
    observed_ = observed;
    return {};
  }
}

Result<PartitionLog::Observed> PartitionLog::observe() {
  if (stream_->role == Role::kFollower) SLUICE_TRY(stream_->check_not_deleted());
  // In this order: a slot that is read after the lock was seen is the live writer's.
  const bool publishing = SLUICE_TRY(stream_->writer_probe.publishing());
  const std::optional<PartitionState> published = SLUICE_TRY(stream_->state.read(partition_));
  return Observed{published, publishing && published && published->open()};
}

Result<PartitionContents> PartitionLog::read_contents(const Observed& observed) {
  const PartitionState published = observed.published.value_or(PartitionState{});
  std::vector<std::uint64_t> bases = SLUICE_TRY(list_segments(*stream_, partition_)).logs;
  ScanBounds bounds{.flushed_offset = published.flushed_offset};
  if (observed.writer_publishing) {
    bounds = {published.confirmed_offset, published.confirmed_offset};
    std::erase_if(bases, [&](std::uint64_t base) { return base > published.segment_base; });
  } else if (!observed.published && !bases.empty()) {
    stream_->notices.add(stream_->state.path() + " is missing or damaged; the segments are used");
  }

  std::optional<OpenSegment::Loaded> last;
  if (!bases.empty()) {
    SegmentFile file = SLUICE_TRY(SegmentFile::open(*stream_, partition_, bases.back()));
    last = SLUICE_TRY(
        OpenSegment::load(*stream_, std::move(file), bounds, OpenSegment::Trust::kDirectory));
    // What a dead writer left may only be in a cache. A read-only file system has none to flush.
    if (last->scan.flushed_offset < last->scan.end.offset) {
      std::ignore = last->segment->file().file->sync();
    }
  }
  PartitionContents contents =
      PartitionContents::assemble(stream_, partition_, bases, last, observed.published);
  // A live writer, or one that closed, has said where the end is.
  if (last && last->scan.bad_block_after_end && !observed.writer_publishing &&
      contents.state.open()) {
    const std::string doubt = "part of " + last->segment->file().file->path() +
                              " cannot be read; it may hold records from offset " +
                              std::to_string(last->scan.next_offset()) + " on";
    stream_->notices.add(doubt);
    contents.doubt_of_end = fail(ErrorCode::kIo, doubt).error();
  }
  return contents;
}

Result<> PartitionLog::follow(const PartitionState& published) {
  const auto segment = SLUICE_TRY(stretch_at(published.segment_base).segment->open());
  SLUICE_TRY(segment->follow(published.confirmed_offset));
  const std::scoped_lock lock(mutex_);
  PartitionState& state = contents_.state;
  state.confirmed_offset = std::max(state.confirmed_offset, published.confirmed_offset);
  return {};
}

void PartitionLog::install(PartitionContents contents) {
  const auto lock = lock_current();
  // A segment that was sealed already stays, with what is known about it.
  const auto& known = contents_.segments;
  for (std::size_t number = 0; number + 1 < contents.segments.size(); ++number) {
    auto& segment = contents.segments[number];
    const auto same = std::ranges::lower_bound(known, base_of(segment), {}, base_of);
    if (contents.state.revision == contents_.state.revision && known.end() - same >= 2 &&
        base_of(same[0]) == base_of(segment) &&
        base_of(same[1]) == base_of(contents.segments[number + 1])) {
      segment = *same;
    }
  }
  flushed_offset_ = contents.state.flushed_offset;
  std::swap(contents_, contents);
  cached_writes_.clear();
  if (stream_->closed) producers_.reset();
  loaded_ = true;
}

std::unique_lock<std::mutex> PartitionLog::lock_current() {
  std::unique_lock lock(mutex_);
  PartitionState& state = contents_.state;
  confirmed_.drain([&](ConfirmedRun run) {
    contents_.last_index->append(run.page);
    state.confirmed_offset = run.page.summary().end.offset;
    apply_marks(run.page.notes(), *producers_);
    if (!run.write.buffer.expired()) {
      cached_writes_.emplace_back(run.page.start().offset, std::move(run.write));
    }
  });
  if (cached_writes_.size() > 2 * cached_writes_after_pruning_) {
    std::erase_if(cached_writes_, [](const auto& write) { return write.second.buffer.expired(); });
    cached_writes_after_pruning_ = cached_writes_.size();
  }
  state.flushed_offset = std::min(flushed_offset_.load(), state.confirmed_offset);
  return lock;
}

}  // namespace sluice::engine
