#include "engine/partition/verifier.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/base/file_window.h"
#include "engine/base/progress_meter.h"
#include "engine/directory/stream_directory.h"
#include "engine/partition/producer_store.h"
#include "engine/partition/record_count.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

// Folds in what a page says of each run, so that two indexes can be compared in no memory.
std::uint64_t extend_index_digest(std::uint64_t digest, const index::Page& page) {
  const filter::FilterSet filters = page.filters();
  for (std::size_t number = 0; number < page.runs().size(); ++number) {
    index::RunEntry run = page.runs()[number];
    const std::uint32_t first_block = filters.bounds[page.chunks_begin(number)];
    const std::uint32_t end_block = filters.bounds[std::exchange(run.chunks_end, 0)];
    digest = io::checksum(io::bytes_of(run), digest);
    digest = io::checksum(io::bytes_of(page.chunks_of(number)), digest);
    digest =
        io::checksum(io::bytes_of(filters.blocks.first(end_block).subspan(first_block)), digest);
  }
  return digest;
}

struct StoredIndex {
  std::uint64_t end_offset = 0;
  std::uint64_t digest = 0;
  bool complete = false;  // It has a directory, which agrees with its pages.
};

class Verifier {
 public:
  Verifier(StreamContext& stream, const OnProgress& on_progress)
      : stream_(stream), progress_(on_progress, "check", stream.layout.directory()) {}

  Result<Verification> verify(StreamLog& log) {
    if (!SLUICE_TRY(read_config(stream_.disk, stream_.layout)).both_intact) {
      warn(stream_.layout.file(Layout::kConfig), "has one bad copy; the next writer mends it");
    }
    bool state_intact = SLUICE_TRY(stream_.state.read_header()).both_intact;
    for (const auto& partition : log.partitions()) {
      state_intact &= SLUICE_TRY(stream_.state.both_copies_intact(partition->partition()));
      SLUICE_TRY(verify_partition(*partition));
    }
    if (!state_intact)
      warn(stream_.state.path(), "is missing or damaged; the next writer mends it");
    return std::move(result_);
  }

 private:
  // Segment by segment, so that it can go on from where it is when files are trimmed or rewritten.
  Result<> verify_partition(PartitionLog& log) {
    partition_ = log.partition();
    const std::uint64_t end_offset =
        SLUICE_TRY(log.certain_snapshot(PartitionLog::Look::kNow)).state.confirmed_offset;
    offset_ = 0;
    path_ = stream_.layout.partition(partition_);
    for (bool last = false; !last;) {
      const Snapshot used = SLUICE_TRY(log.snapshot(PartitionLog::Look::kNow));
      const PartitionState& before = used.state;
      const std::uint64_t from_offset = offset_ = std::max(offset_, before.first_offset);
      const Snapshot::Stretch stretch = used.stretch_at(from_offset);
      last = stretch.segment ? stretch.segment->base_offset() >= before.segment_base
                             : stretch.end_offset <= from_offset;
      const Verification found_before = result_;
      Result<> checked;
      if (stretch.segment) {
        // The one before the last is sealed while that is written.
        // A replica's last may go on with runs that are not committed.
        const bool finished = (!before.open() && !(last && used.is_replica)) ||
                              (!last && stretch.end_offset < before.segment_base);
        checked = verify_segment(*log.context(), stretch, last, finished);
      }
      lose_up_to(stretch.end_offset);

      const bool found_faults = !checked || result_.damage.size() > found_before.damage.size() ||
                                result_.warnings.size() > found_before.warnings.size();
      if (found_faults && !progress_.was_stopped() &&
          SLUICE_TRY(may_be_writers_work(log, used, checked, last))) {
        result_ = found_before;
        offset_ = from_offset;
        last = false;
        continue;
      }
      // Its records are lost, and have been counted.
      const bool object_is_missing = !checked && checked.error().code == ErrorCode::kNotFound &&
                                     SLUICE_TRY(stretch.segment->is_archived());
      if (!object_is_missing) SLUICE_TRY(checked);
      last |= offset_ > end_offset;
    }
    return {};
  }

  // Unlike a reader, the check also looks at the end of the last segment, where a writer that has
  // just opened the partition may be at work.
  static Result<bool> may_be_writers_work(PartitionLog& log, const Snapshot& used,
                                          const Result<>& checked, bool last) {
    if (SLUICE_TRY(log.explains(used, checked ? nullptr : &checked.error()))) return true;
    const PartitionState now = SLUICE_TRY(log.state());
    return now.open() != used.state.open() || (last && now != used.state && !used.state.open());
  }

  // The producers file is checked with the last segment, which is the one that needs it.
  Result<bool> check_marks(const SegmentContext& context, const SegmentFile& segment, bool last) {
    const bool in_own_file = segment.header && segment.header->producers_file_offset != 0;
    if (in_own_file && !last) return true;
    const auto table = SLUICE_TRY(read_table_before(context, segment));
    const bool intact = table && table->both_intact;
    if (in_own_file && !intact) {
      warn(context.path(Layout::kProducers), "is missing or damaged; the next roll writes it anew");
    }
    return intact || in_own_file;
  }

  Result<> verify_segment(const SegmentContext& context, const Snapshot::Stretch& stretch,
                          bool last, bool finished) {
    const SegmentName& name = stretch.segment->name();
    const std::uint64_t end_offset = stretch.end_offset;
    context.source->forget_fetched(partition_, name);
    SegmentFile segment = SLUICE_TRY(SegmentFile::open(context, name));
    segment.bad_blocks = BadBlocks::kReadAsZeros;
    path_ = segment.file->path();
    const bool marks_intact = SLUICE_TRY(check_marks(context, segment, last));
    const std::string index_path = context.path(name, Layout::kIndexSuffix);
    const StoredIndex stored = SLUICE_TRY(read_index(context, segment));

    // Trimmed records count for nothing, and their blocks may have been freed.
    const std::uint64_t from_offset = offset_;
    bool lost_records = false;
    std::uint64_t digest = 0;
    const ScanOutcome scan = SLUICE_TRY(scan_segment(
        segment, segment.start(), {end_offset, end_offset}, [&](const index::Page& run) {
          if (run.summary().end.offset <= stored.end_offset)
            digest = extend_index_digest(digest, run);
          lost_records |= run.summary().has_loss();
          return count_run(segment, run, from_offset);
        }));
    lost_records |= scan.end.offset < end_offset;
    const bool clean_end =
        !finished || lost_records || SLUICE_TRY(ends_in_zeros(segment, scan.end));
    if (!segment.both_headers_intact || !marks_intact ||
        (scan.stray_bytes && from_offset == name.base_offset) || !clean_end) {
      warn(path_, "has damage outside its records");
    }
    const bool comparable = !lost_records && stored.end_offset <= end_offset;
    const bool incomplete = !stored.complete || stored.end_offset < scan.end.offset;
    if ((comparable && stored.digest != digest) || (finished && incomplete && !lost_records)) {
      if (segment.file->is_remote()) {
        warn(path_, "has a damaged index in the archive; readers do without it");
      } else {
        warn(index_path,
             "is missing, stale or damaged; readers do without it, and once it is deleted the "
             "next writer rebuilds it");
      }
    }
    return segment.file->is_remote() ? Result<>() : check_upload(context, name);
  }

  // Of a segment that is on the disk too, so only that its object is there.
  Result<> check_upload(const SegmentContext& context, const SegmentName& name) {
    const std::optional<Stub> stub = SLUICE_TRY(context.source->read_stub(partition_, name));
    if (!stub) return {};
    ArchiveLink& link = context.source->archive();
    const std::shared_ptr<ObjectStore> store = SLUICE_TRY(link.store());
    if (!SLUICE_TRY(stub->is_in(*store, link.stores().stop_token()))) {
      warn(path_, "is missing from the archive; it is uploaded again before it leaves the disk");
    }
    return {};
  }

  Result<StoredIndex> read_index(const SegmentContext& context, const SegmentFile& segment) {
    StoredIndex stored{.end_offset = segment.name.base_offset};
    const auto file = SLUICE_TRY(context.source->open_index(partition_, segment.name));
    if (!file || !segment.header) return stored;
    index::SegmentIndex by_pages(segment.header->generation, segment.start());
    SLUICE_TRY(by_pages.load_pages(*file, [&](const index::Page& page) {
      stored.digest = extend_index_digest(stored.digest, page);
    }));
    index::SegmentIndex by_directory(segment.header->generation, segment.start());
    stored.complete =
        SLUICE_TRY(by_directory.load_directory(*file)) && by_directory.end() == by_pages.end();
    stored.end_offset = by_pages.end().offset;
    result_.bytes += SLUICE_TRY(file->size_bytes());
    return stored;
  }

  Result<> count_run(const SegmentFile& segment, const index::Page& page,
                     std::uint64_t from_offset) {
    const index::RunEntry& run = page.runs().front();
    lose_up_to(run.first_offset);
    for (const index::ChunkEntry& chunk : page.chunks()) {
      const std::uint64_t count = SLUICE_TRY(count_in_chunk(segment, run, chunk, from_offset));
      if (!chunk.lost()) {
        result_.records += count;
      } else if (count > 0) {
        result_.damage.push_back(
            {{partition_, std::max(run.first_offset + chunk.first_delta, from_offset),
              run.first_offset + chunk.last_delta + 1, count},
             path_});
      }
    }
    offset_ = std::max(offset_, run.end_offset());
    const std::uint64_t run_bytes = page.summary().end.position - page.start().position;
    result_.bytes += run_bytes;
    return progress_.add(run_bytes);
  }

  static Result<bool> ends_in_zeros(const SegmentFile& segment, index::Boundary end) {
    FileWindow window(*segment.file, SLUICE_TRY(segment.file->size_bytes()), segment.bad_blocks);
    return io::all_zero(SLUICE_TRY(window.view(end.position, io::kMaxAlignmentBytes))) &&
           !window.met_bad_block_after(end.position);
  }

  void lose_up_to(std::uint64_t offset) {
    if (offset <= offset_) return;
    result_.damage.push_back({{partition_, offset_, offset, offset - offset_}, path_});
    offset_ = offset;
  }

  void warn(const std::string& path, std::string_view fault) {
    result_.warnings.push_back(printable(path + " " + std::string(fault)));
  }

  StreamContext& stream_;
  ProgressMeter progress_;
  Verification result_;

  std::uint32_t partition_ = 0;
  std::uint64_t offset_ = 0;  // All before this is accounted for.
  std::string path_;
};

}  // namespace

Result<Verification> verify_stream(StreamLog& log, const OnProgress& on_progress) {
  log.context().begin_salvage();
  return Verifier(log.context(), on_progress).verify(log);
}

}  // namespace sluice::engine
