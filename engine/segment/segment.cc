#include "engine/segment/segment.h"

#include <chrono>
#include <utility>

namespace sluice::engine {
namespace {

// Until the roll is over, and the batches that it held up are confirmed.
constexpr auto kIndexFlushDelay = std::chrono::milliseconds(50);
// The index of a smaller segment is rebuilt in less time than a flush takes.
constexpr std::uint64_t kMinBytesForIndexFlush = std::uint64_t{64} << 10;

}  // namespace

Segment::Segment(std::shared_ptr<const SegmentContext> context, const SegmentName& name,
                 std::uint64_t end_offset)
    : context_(std::move(context)), name_(name), end_offset_(end_offset) {}

Segment::Segment(std::shared_ptr<const SegmentContext> context, const SegmentName& name,
                 std::shared_ptr<index::SegmentIndex> index,
                 const std::optional<SegmentHeader>& header)
    : context_(std::move(context)),
      name_(name),
      growing_index_(std::move(index)),
      header_(header) {}

Segment::~Segment() { close_if_idle(); }

void Segment::close_if_idle() {
  const std::scoped_lock lock(mutex_);
  if (const auto open = open_.lock()) context_->cache.drop(open);
}

void Segment::close_if_evicted() {
  const std::scoped_lock lock(mutex_);
  const auto open = open_.lock();
  if (!open || open->file().file->is_remote() || open->file().file->has_name()) return;
  if (!is_archived().value_or(false)) return;
  context_->cache.drop(open);
  open_.reset();
}

void Segment::retire() {
  const std::scoped_lock sealing_lock(sealing_mutex_);
  if (const std::scoped_lock lock(mutex_); std::exchange(retired_, true)) return;
  close_if_idle();
}

Result<std::shared_ptr<OpenSegment>> Segment::open() {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<OpenSegment> open = open_.lock();
  if (open && index_is_bad_) context_->cache.drop(std::exchange(open, nullptr));
  if (!open) open_ = open = SLUICE_TRY(load());
  if (!retired_) context_->cache.keep(open, open->index()->memory_bytes());
  return open;
}

Result<std::shared_ptr<OpenSegment>> Segment::load() {
  StreamContext& stream = *context_->stream;
  const auto with_known_header = [&]() -> Result<SegmentFile> {
    SegmentFile file{SLUICE_TRY(context_->source->open_log(context_->partition, name_)),
                     context_->partition, name_, context_->seed(), header_};
    file.bad_blocks = stream.bad_blocks;
    return file;
  };
  if (growing_index_) {
    return std::make_shared<OpenSegment>(*context_, SLUICE_TRY(with_known_header()),
                                         growing_index_);
  }

  // A seek by time has just read the header.
  SegmentFile file =
      SLUICE_TRY(header_ && !summary_ ? with_known_header() : SegmentFile::open(*context_, name_));
  // Its writer may be sealing it right now.
  const auto may_be_half_sealed = [&, was_bad = index_is_bad_] {
    return !was_bad && stream.role == Role::kObserver &&
           stream.writer_probe.publishing().value_or(false);
  };
  // An object cannot be mended, so its bad pages are made again one by one, when they are needed.
  const auto trust = index_is_bad_ && !file.file->is_remote() ? OpenSegment::Trust::kNothing
                                                              : OpenSegment::Trust::kClosed;
  const auto loaded =
      SLUICE_TRY(OpenSegment::load(*context_, std::move(file), {end_offset_, end_offset_}, trust));
  index_is_bad_ = false;
  header_ = loaded.segment->file().header;
  remember_summary(*loaded.segment->index());
  if (loaded.scan.stray_bytes) stream.notices.add(stray_damage_notice(path()));
  if (!loaded.index_was_complete && header_ && !summary_->has_loss() && !retired_ &&
      loaded.segment->file().file->has_name() && !may_be_half_sealed()) {
    const bool stored =
        stream.may_write() && store_whole_index(*context_, name_, *loaded.segment->index());
    stream.notices.add("the index of " + path() + " was missing, stale or damaged, and is rebuilt" +
                       (stored ? "" : " in memory"));
  }
  return loaded.segment;
}

Result<std::optional<SegmentHeader>> Segment::header() {
  const std::scoped_lock lock(mutex_);
  if (!header_) header_ = SLUICE_TRY(SegmentFile::open(*context_, name_)).header;
  return header_;
}

std::uint64_t Segment::files_bytes() {
  finish_sealing();
  const std::scoped_lock lock(mutex_);
  if (files_bytes_) return *files_bytes_;
  io::Disk& disk = context_->stream->disk;
  const std::uint64_t index_bytes =
      disk.size_bytes(context_->path(name_, Layout::kIndexSuffix)).value_or(0);
  if (const auto log_bytes = disk.size_bytes(path())) {
    files_bytes_ = *log_bytes + index_bytes;
  } else {
    const auto stub = context_->source->read_stub(context_->partition, name_);
    files_bytes_ = stub && *stub ? (*stub)->position_in_object() : index_bytes;
  }
  return *files_bytes_;
}

std::optional<index::Summary> Segment::known_summary() const {
  const std::scoped_lock lock(mutex_);
  return summary_;
}

bool Segment::rules_out_earlier(const index::TimeBounds& times) {
  // A failure is for whoever reads the segment to report.
  const std::optional<SegmentHeader> known = header().value_or(std::nullopt);
  return known && known->earlier_max_time_ns != index::kLatestNs &&
         !times.admits(index::kEarliestNs, known->earlier_max_time_ns,
                       known->earlier_append_time_ns);
}

std::shared_ptr<const SegmentSurvey> Segment::known_survey() const {
  const std::scoped_lock lock(mutex_);
  return survey_;
}

void Segment::remember_survey(std::shared_ptr<const SegmentSurvey> survey) {
  const std::scoped_lock lock(mutex_);
  survey_ = std::move(survey);
}

void Segment::report_bad_index() {
  const std::scoped_lock lock(mutex_);
  index_is_bad_ = !growing_index_;
}

void Segment::seal(std::uint64_t end_offset, std::optional<std::uint64_t> used_bytes) {
  const std::scoped_lock lock(mutex_);
  end_offset_ = end_offset;
  used_bytes_ = used_bytes;
  is_half_sealed_ = true;
  remember_summary(*growing_index_);
}

// No failure here is an error: only zeros are cut, and an index can be rebuilt.
void Segment::finish_sealing() {
  const std::scoped_lock sealing_lock(sealing_mutex_);
  std::unique_lock lock(mutex_);
  if (!std::exchange(is_half_sealed_, false) || retired_) return;
  lock.unlock();
  std::ignore = store_whole_index(*context_, name_, *growing_index_, kIndexFlushDelay);
  if (used_bytes_) {
    const auto file = context_->stream->disk.open(path(), io::Access::kWrite, io::Caching::kCached);
    if (file) std::ignore = (*file)->truncate(*used_bytes_);
  }
  lock.lock();
  growing_index_.reset();
}

void Segment::remember_summary(const index::SegmentIndex& index) {
  summary_ = index.summary();
  if (summary_->end.offset != end_offset_) summary_->flags |= index::Summary::kHasLoss;
}

std::string stray_damage_notice(const std::string& path) {
  return path +
         " has damage outside its records; if a producer mark was there, a batch that is sent "
         "again may be stored twice";
}

Result<> store_whole_index(const SegmentContext& context, const SegmentName& name,
                           index::SegmentIndex& index, io::Duration flush_delay) {
  StreamContext& stream = *context.stream;
  std::string path = context.path(name, Layout::kIndexSuffix);
  const auto file = SLUICE_TRY(stream.disk.open(path, io::Access::kCreate, io::Caching::kCached));
  const io::Result<> stored = index.store_all(*file);
  // The next writer looks only for indexes that are missing.
  if (!stored) std::ignore = stream.disk.remove(path);
  SLUICE_TRY(stored);
  if (index.end().position < kMinBytesForIndexFlush) return {};
  io::Task flush = [&disk = stream.disk, path = std::move(path)] {
    // If this fails, or the engine stops first, the worst that follows is a rebuild.
    if (const auto written = disk.open(path, io::Access::kRead, io::Caching::kCached)) {
      std::ignore = (*written)->sync();
    }
  };
  io::Worker& maintainer = stream.runtime.maintainer();
  maintainer.post([&maintainer, flush = std::move(flush), flush_delay]() mutable {
    maintainer.post_after(flush_delay, std::move(flush));
  });
  return {};
}

}  // namespace sluice::engine
