#include "engine/segment/segment.h"

#include <utility>
#include <vector>

#include "engine/directory/files.h"

namespace sluice::engine {
namespace {

std::shared_ptr<index::SegmentIndex> empty_index(const SegmentFile& file) {
  return std::make_shared<index::SegmentIndex>(
      file.header ? file.header->generation : index::Generation{}, file.start());
}

}  // namespace

Result<OpenSegment::Loaded> OpenSegment::load(StreamContext& stream, SegmentFile file,
                                              ScanBounds bounds, Trust trust) {
  auto index = empty_index(file);
  std::shared_ptr<io::File> index_file;
  if (file.header) {
    index_file = SLUICE_TRY(open_if_present(
        stream.disk,
        stream.layout.segment(file.partition, file.base_offset, Layout::kIndexSuffix)));
  }
  const bool has_directory =
      index_file && trust == Trust::kDirectory && SLUICE_TRY(index->load_directory(*index_file));
  if (index_file && !has_directory) {
    index = empty_index(file);
    SLUICE_TRY(index->load_pages(*index_file));
  }

  // A stored loss is not believed, since the segment may have been restored from a backup.
  if (index->summary().has_loss()) {
    bounds.flushed_offset = std::max(bounds.flushed_offset, index->end().offset);
    // The index may be ahead of what was published, and all that it proves must be scanned.
    if (bounds.end_offset) bounds.end_offset = std::max(*bounds.end_offset, index->end().offset);
    index = empty_index(file);
  }

  auto segment = std::make_shared<OpenSegment>(stream, std::move(file), std::move(index));
  segment->index_file_ = std::move(index_file);
  const ScanOutcome scan = SLUICE_TRY(segment->index_the_rest(bounds));
  return Loaded{std::move(segment), scan, has_directory && scan.runs == 0};
}

OpenSegment::OpenSegment(StreamContext& stream, SegmentFile file,
                         std::shared_ptr<index::SegmentIndex> index)
    : disk_(stream.disk),
      index_path_(stream.layout.segment(file.partition, file.base_offset, Layout::kIndexSuffix)),
      file_(std::move(file)),
      index_(std::move(index)) {}

Result<bool> OpenSegment::read_page(const index::SegmentIndex::Found& found, index::Page& into) {
  const auto stored = SLUICE_TRY(index_file());
  if (stored && SLUICE_TRY(index_->read(*stored, found, into))) return true;
  into.reset(found.start);
  const std::uint64_t end_offset = found.summary.end.offset;
  SLUICE_TRY(
      scan_segment(file_, found.start, {end_offset, end_offset}, [&](const index::Page& run) {
        into.append(run);
        return Result<>();
      }));
  return false;
}

Result<> OpenSegment::for_each_run(
    std::uint64_t from_offset, std::uint64_t end_offset,
    const std::function<bool(const index::SegmentIndex::Found&)>& wants_page,
    const std::function<Result<>(const index::RunEntry&, std::span<const index::ChunkEntry>)>&
        visit) {
  index::Page page;
  for (std::uint64_t offset = from_offset; offset < end_offset;) {
    const auto found = index_->look_up(offset, {}, page);
    if (!found) break;
    const std::uint64_t page_from = std::exchange(offset, found->summary.end.offset);
    if (wants_page && !wants_page(*found)) continue;
    if (found->stored) SLUICE_TRY(read_page(*found, page));
    for (std::size_t number = page.run_at(page_from);
         number < page.runs().size() && page.runs()[number].first_offset < end_offset; ++number) {
      SLUICE_TRY(visit(page.runs()[number], page.chunks_of(number)));
    }
  }
  return {};
}

Result<> OpenSegment::follow(std::uint64_t confirmed_offset) {
  if (confirmed_offset <= index_->end().offset) return {};
  const auto stored = SLUICE_TRY(index_file());
  if (stored && file_.header) SLUICE_TRY(index_->load_pages(*stored));
  SLUICE_TRY(index_the_rest({confirmed_offset, confirmed_offset}));
  return {};
}

Result<> OpenSegment::apply_run_marks(ProducerTable& producers) {
  index::Page page;
  for (std::uint64_t offset = file_.base_offset;;) {
    const auto found = index_->look_up(offset, {}, page);
    if (!found) return {};
    if (found->summary.has_notes() && found->stored) {
      SLUICE_TRY(read_page(*found, page));
      apply_marks(page.notes(), producers);
    } else if (found->summary.has_notes()) {
      const std::optional<std::string> notes = index_->notes_in_memory(found->start);
      if (!notes) continue;  // It has just been stored.
      apply_marks(*notes, producers);
    }
    offset = found->summary.end.offset;
  }
}

Result<std::shared_ptr<io::File>> OpenSegment::index_file() {
  const std::scoped_lock lock(mutex_);
  if (!index_file_) index_file_ = SLUICE_TRY(open_if_present(disk_, index_path_));
  return index_file_;
}

Result<ScanOutcome> OpenSegment::index_the_rest(ScanBounds bounds) {
  return scan_segment(file_, index_->end(), bounds, [&](const index::Page& run) {
    index_->append(run);
    return Result<>();
  });
}

Segment::Segment(std::shared_ptr<StreamContext> stream, std::uint32_t partition,
                 std::uint64_t base_offset, std::uint64_t end_offset)
    : stream_(std::move(stream)),
      partition_(partition),
      base_offset_(base_offset),
      end_offset_(end_offset) {}

Segment::Segment(std::shared_ptr<StreamContext> stream, std::uint32_t partition,
                 std::shared_ptr<index::SegmentIndex> index,
                 const std::optional<SegmentHeader>& header)
    : stream_(std::move(stream)),
      partition_(partition),
      base_offset_(index->start().offset),
      growing_index_(std::move(index)),
      header_(header) {}

Segment::~Segment() { close_if_idle(); }

void Segment::close_if_idle() {
  const std::scoped_lock lock(mutex_);
  if (const auto open = open_.lock()) stream_->segment_cache.drop(open);
}

std::string Segment::path() const {
  return stream_->layout.segment(partition_, base_offset_, Layout::kLogSuffix);
}

Result<std::shared_ptr<OpenSegment>> Segment::open() {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<OpenSegment> open = open_.lock();
  if (open && index_is_bad_) stream_->segment_cache.drop(std::exchange(open, nullptr));
  if (!open) open_ = open = SLUICE_TRY(load());
  stream_->segment_cache.keep(open, open->index()->memory_bytes());
  return open;
}

Result<std::shared_ptr<OpenSegment>> Segment::load() {
  if (growing_index_) {
    SegmentFile file{
        SLUICE_TRY(stream_->disk.open(path(), io::Access::kRead, io::Caching::kDirect)), partition_,
        base_offset_, chunk_seed(stream_->id, partition_), header_};
    file.bad_blocks = stream_->bad_blocks;
    return std::make_shared<OpenSegment>(*stream_, std::move(file), growing_index_);
  }

  SegmentFile file = SLUICE_TRY(SegmentFile::open(*stream_, partition_, base_offset_));
  const auto trust = index_is_bad_ ? OpenSegment::Trust::kNothing : OpenSegment::Trust::kDirectory;
  const auto loaded =
      SLUICE_TRY(OpenSegment::load(*stream_, std::move(file), {end_offset_, end_offset_}, trust));
  index_is_bad_ = false;
  header_ = loaded.segment->file().header;
  remember_summary(*loaded.segment->index());
  if (loaded.scan.stray_bytes) stream_->notices.add(stray_damage_notice(path()));
  if (!loaded.index_was_complete && loaded.segment->file().header && !summary_->has_loss() &&
      loaded.segment->file().file->has_name() &&
      (stream_->may_write() || !is_being_swapped(*stream_, partition_, base_offset_))) {
    const bool stored =
        stream_->may_write() && store_whole_index(*stream_, partition_, *loaded.segment->index());
    stream_->notices.add("the index of " + path() +
                         " was missing, stale or damaged, and is rebuilt" +
                         (stored ? "" : " in memory"));
  }
  return loaded.segment;
}

std::optional<index::Summary> Segment::known_summary() const {
  const std::scoped_lock lock(mutex_);
  return summary_;
}

bool Segment::rules_out_earlier(const index::TimeBounds& times) {
  const std::scoped_lock lock(mutex_);
  if (!header_) {
    // A failure is for whoever reads the segment to report.
    if (const auto file = SegmentFile::open(*stream_, partition_, base_offset_))
      header_ = file->header;
  }
  return header_ && header_->earlier_max_time_ns != index::kLatestNs &&
         !times.admits(index::kEarliestNs, header_->earlier_max_time_ns, header_->append_time_ns);
}

void Segment::report_bad_index() {
  const std::scoped_lock lock(mutex_);
  index_is_bad_ = !growing_index_;
}

void Segment::seal(std::uint64_t end_offset) {
  const std::scoped_lock lock(mutex_);
  end_offset_ = end_offset;
  remember_summary(*std::exchange(growing_index_, nullptr));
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

Result<> store_whole_index(StreamContext& stream, std::uint32_t partition,
                           index::SegmentIndex& index, io::Duration flush_delay) {
  std::string path = stream.layout.segment(partition, index.start().offset, Layout::kIndexSuffix);
  const auto file = SLUICE_TRY(stream.disk.open(path, io::Access::kCreate, io::Caching::kCached));
  SLUICE_TRY(index.store_all(*file));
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

Result<ProducerTable> load_producers(StreamContext& stream,
                                     std::span<const std::shared_ptr<Segment>> segments) {
  ProducerTable producers;
  std::size_t first = segments.size();
  while (first > 0) {
    const auto segment = SLUICE_TRY(segments[--first]->open());
    if (auto marks = SLUICE_TRY(segment->file().read_marks())) {
      producers = std::move(marks->producers);
      break;
    }
    stream.notices.add("the producer marks at the start of " + segments[first]->path() +
                       " are damaged; they are rebuilt from the segments before it, if any");
  }
  for (const auto& segment : segments.subspan(first)) {
    const auto open = SLUICE_TRY(segment->open());
    SLUICE_TRY(open->apply_run_marks(producers));
  }
  return producers;
}

}  // namespace sluice::engine
