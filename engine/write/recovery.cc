#include "engine/write/recovery.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/base/file_window.h"
#include "engine/directory/files.h"
#include "engine/partition/producer_store.h"
#include "engine/segment/listing.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kRewriteStepBytes = std::size_t{1} << 20;

// After a failed flush, bytes can be read from a cache that will never write them. Only writing
// them again makes the next flush mean something.
Result<> rewrite_blocks(io::File& file, std::uint64_t from, std::uint64_t to) {
  FileWindow window(file, SLUICE_TRY(file.size_bytes()));
  for (; from < to; from += kRewriteStepBytes) {
    const std::string_view bytes =
        SLUICE_TRY(window.view(from, std::min(kRewriteStepBytes, to - from)));
    SLUICE_TRY(write_padded(file, from, bytes));
  }
  return {};
}

class Recovery {
 public:
  Recovery(PartitionLog& log, const std::optional<Promised>& promised)
      : log_(log),
        context_(*log.context()),
        stream_(*log.stream()),
        partition_(log.partition()),
        is_replica_(stream_.is_replicated),
        promised_(promised) {}

  Result<WriteHead> run(AfterRecovery after) {
    published_ = SLUICE_TRY(stream_.state.read(partition_));
    unclean_ = promised_ || !published_ || published_->open();
    const bool state_was_lost = !published_;
    const SegmentListing listing = SLUICE_TRY(list_segments(context_));
    if (published_) published_ = listing.with_cut(*published_);
    take_in_what_is_known();
    if (!listing.logs.empty()) {
      SLUICE_TRY(load_last_segment(listing.logs.back()));
    }
    if (is_replica_) SLUICE_TRY(note_what_replica_has_lost());
    if (last_ && unclean_) SLUICE_TRY(make_durable());

    const std::uint64_t first_offset = published_ ? published_->first_offset : 0;
    Snapshot contents =
        Snapshot::assemble(log_.context(), listing.untrimmed(first_offset), last_, published_);
    PartitionState& state = contents.state;
    state.epoch = std::max(state.epoch, state.deletions_epoch);
    state.flushed_offset = state.confirmed_offset;
    state.flags &= ~PartitionState::kOpen;
    if (after != AfterRecovery::kLeaveClosed) state.flags |= PartitionState::kOpen;
    if (listing.logs.empty() && state.is_empty() && !promised_) {
      state.flags |= PartitionState::kKeysRouted | PartitionState::kUpgraded;
    }
    const bool taken_back =
        !is_replica_ && promised_ && state.confirmed_offset < promised_->tail.end.offset;

    if (promised_ ? taken_back : unclean_ && !is_replica_) ++state.epoch;
    head_.epoch = state.epoch;
    head_.tail.end.offset = state.confirmed_offset;
    head_.producers = SLUICE_TRY(load_producers(context_, contents.segments.all()));
    // What is there already may be of version 1.
    if (!state.has(PartitionState::kListsIds) && after != AfterRecovery::kLeaveClosed) {
      state.listed_ids_offset = head_.producers.empty() ? 0 : state.confirmed_offset;
      state.flags |= PartitionState::kListsIds;
    }

    if (last_ && after == AfterRecovery::kLeaveClosed) {
      std::ignore = store_whole_index(context_, listing.logs.back(), *contents.last_index);
    }
    log_.replace(std::move(contents), head_.producers);
    if (is_replica_) take_in_uncommitted();
    std::ranges::copy(listing.unused_files(first_offset), std::back_inserter(log_.unused_files()));
    SLUICE_TRY(log_.publish());
    if (after != AfterRecovery::kWriteOnceSynced) SLUICE_TRY(stream_.state.sync());
    report(taken_back, state_was_lost);
    if (after == AfterRecovery::kLeaveClosed || !head_.segment) unlock_and_drop(head_.file);
    return std::move(head_);
  }

 private:
  // This process may have moved on without managing to publish it.
  void take_in_what_is_known() {
    const std::optional<Snapshot> snapshot = log_.known_snapshot();
    if (!snapshot) return;
    const PartitionState& known = snapshot->state;
    if (!published_) published_ = known;
    PartitionState& state = *published_;
    state.first_offset = std::max(state.first_offset, known.first_offset);
    state.flushed_offset = std::max(state.flushed_offset, known.flushed_offset);
    state.revision = std::max(state.revision, known.revision);
    state.epoch = std::max(state.epoch, known.epoch);
    if (!known.has(PartitionState::kKeysRouted)) state.flags &= ~PartitionState::kKeysRouted;
    state.deletions_epoch = std::max(state.deletions_epoch, known.deletions_epoch);
    state.deletions_end_offset = std::max(state.deletions_end_offset, known.deletions_end_offset);
    state.compacted_offset = std::max(state.compacted_offset, known.compacted_offset);
    state.flags |= known.flags & PartitionState::kHasGaps;
  }

  Result<> load_last_segment(const SegmentName& name) {
    head_.file = SLUICE_TRY(open_segment_for_writing(context_, name));
    head_.segment_name = name;
    io::File& file = *head_.file;
    ScanBounds bounds{.flushed_offset = published_ ? published_->flushed_offset : 0};
    if (promised_) {
      bounds.end_offset = promised_->tail.end.offset;
      if (!is_replica_) {
        bounds.flushed_offset = std::max(bounds.flushed_offset, promised_->flushed_offset);
      }
      // A write that failed may have left anything in the block that it shared.
      if (promised_->segment == name) {
        SLUICE_TRY(write_padded(file, promised_->tail.block_position(), promised_->tail.block));
      }
    }
    SegmentFile segment = SLUICE_TRY(SegmentFile::from(context_, name, head_.file));
    using Unproven = OpenSegment::Unproven;
    last_ = SLUICE_TRY(OpenSegment::load(context_, std::move(segment), bounds,
                                         OpenSegment::Trust::kNothing,
                                         is_replica_ ? Unproven::kSetAside : Unproven::kIndexed));

    const ScanOutcome& scan = last_->scan;
    const std::optional<SegmentHeader>& header = last_->segment->file().header;
    unclean_ |= scan.torn_bytes > 0 || (scan.flushed_offset < scan.end.offset && !is_replica_);
    head_.append_time_ns = std::max(last_->segment->index()->summary().append_time_ns,
                                    header ? header->append_time_ns : index::kEarliestNs);
    head_.file_bytes = SLUICE_TRY(file.size_bytes());
    // Where the end is damaged, nothing is cut or written: appends go on in a new segment.
    if (!header || scan.ends_in_damage() || head_.file_bytes < scan.end.position) return {};
    head_.segment = header;
    const std::uint64_t block = io::align_down(scan.end.position, file.alignment_bytes());
    FileWindow window(file, scan.end.position);
    head_.tail = {scan.end, std::string(SLUICE_TRY(window.view(block, scan.end.position - block)))};
    return {};
  }

  // What followed damage at the end cannot be found, or appended to.
  Result<> note_what_replica_has_lost() {
    const std::uint64_t first_offset = published_ ? published_->first_offset : 0;
    const std::uint64_t proven_offset = published_ ? published_->flushed_offset : 0;
    std::uint64_t end_offset = first_offset;
    if (last_) {
      if (!head_.segment && !last_->uncommitted.empty()) {
        last_->scan.end = last_->segment->index()->end();
        last_->uncommitted.clear();
      }
      const index::Summary committed = last_->segment->index()->summary();
      end_offset = std::max(end_offset, last_->scan.end.offset);
      if (last_->scan.torn_bytes > 0) log_.replica_file().has_cut_torn_tail() = true;
      if (committed.has_loss() || last_->scan.ends_in_damage()) {
        log_.set_damaged_offset(std::max(first_offset, head_.segment_name.base_offset));
      }
    }
    const bool has_lost_its_end =
        (last_ && !last_->segment->file().header) ||
        end_offset < std::max(promised_ ? promised_->tail.end.offset : proven_offset,
                              last_ ? last_->scan.flushed_offset : 0);
    return has_lost_its_end ? log_.replica_file().note_loss() : Result<>();
  }

  void take_in_uncommitted() {
    head_.uncommitted = last_ ? std::move(last_->uncommitted) : std::vector<index::Page>();
    for (const index::Page& run : *head_.uncommitted) {
      head_.tail.end.offset = run.summary().end.offset;
      head_.append_time_ns = std::max(head_.append_time_ns, run.summary().append_time_ns);
      apply_marks(run.notes(), head_.tail.end.offset, head_.producers);
    }
  }

  Result<> make_durable() {
    io::File& file = *head_.file;
    const ScanOutcome& scan = last_->scan;
    const std::size_t alignment = file.alignment_bytes();
    if (scan.unproven_position < scan.end.position) {
      SLUICE_TRY(rewrite_blocks(file, io::align_down(scan.unproven_position, alignment),
                                io::align_up(scan.end.position, alignment)));
    }
    if (head_.segment) {
      // Even if nothing looks torn: an earlier recovery may have cut a run off in the cache alone.
      SLUICE_TRY(write_padded(file, head_.tail.block_position(), head_.tail.block));
      head_.file_bytes = io::align_up(scan.end.position, alignment);
      SLUICE_TRY(file.truncate(head_.file_bytes));
    }
    SLUICE_TRY(file.sync());
    SLUICE_TRY(remove_if_present(stream_.disk,
                                 stream_.layout.partition_file(partition_, Layout::kUnfinished)));
    SLUICE_TRY(stream_.disk.sync_directory(stream_.layout.partition(partition_)));
    SLUICE_TRY(stream_.disk.sync_directory(stream_.layout.directory()));
    return {};
  }

  void report(bool taken_back, bool state_was_lost) const {
    const std::string place = stream_.layout.partition(partition_);
    const std::string next = std::to_string(head_.tail.end.offset);
    if (taken_back) {
      stream_.notices.add(place + " lost the confirmed records from offset " + next + " up to " +
                          std::to_string(promised_->tail.end.offset) + " in a failed flush");
    } else if (promised_) {
      if (promised_->follows_pause) return;
      stream_.notices.add(place + " recovered from a failed write, and goes on at offset " + next);
    } else if (state_was_lost) {
      stream_.notices.add(stream_.state.path() + " was missing or damaged, and is rebuilt: " +
                          place + " goes on at offset " + next);
    } else if (unclean_) {
      stream_.notices.add(
          place + " was not closed cleanly; it is recovered, and goes on at offset " + next);
    }
    if (!last_) return;
    const std::string& path = last_->segment->file().file->path();
    const ScanOutcome& scan = last_->scan;
    if (scan.torn_bytes > 0 && head_.segment) {
      stream_.notices.add("cut a torn tail of " + std::to_string(scan.torn_bytes) +
                          " bytes, which was never flushed, off " + path);
    }
    if (scan.stray_bytes) stream_.notices.add(stray_damage_notice(path));
    const bool whole =
        last_->segment->file().name.base_offset >= (published_ ? published_->first_offset : 0);
    if (whole && (!head_.segment || last_->segment->index()->summary().has_loss())) {
      stream_.notices.add(path + " is damaged, and is kept as it is; verify lists what is lost");
    } else if (!unclean_ && scan.runs > 0 && !is_replica_) {
      stream_.notices.add("the index of " + path +
                          " was missing, stale or damaged, and is rebuilt");
    }
  }

  PartitionLog& log_;
  const SegmentContext& context_;
  StreamContext& stream_;
  const std::uint32_t partition_;
  const bool is_replica_;
  const std::optional<Promised>& promised_;

  std::optional<PartitionState> published_;
  bool unclean_ = false;
  std::optional<OpenSegment::Loaded> last_;
  WriteHead head_;
};

}  // namespace

Result<std::shared_ptr<io::File>> open_segment_for_writing(const SegmentContext& context,
                                                           const SegmentName& name) {
  StreamContext& stream = *context.stream;
  auto file =
      SLUICE_TRY(stream.disk.open(context.path(name), io::Access::kWrite, io::Caching::kDirect));
  SLUICE_TRY(lock_for_writing(stream.runtime, *file));
  return file;
}

Result<WriteHead> recover_partition(PartitionLog& log, const std::optional<Promised>& promised,
                                    AfterRecovery after) {
  const std::scoped_lock lock(log.structure_mutex());
  return Recovery(log, promised).run(after);
}

}  // namespace sluice::engine
