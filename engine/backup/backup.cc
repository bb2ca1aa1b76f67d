#include "engine/backup/backup.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "engine/backup/manifest.h"
#include "engine/backup/segment_transfer.h"
#include "engine/directory/files.h"
#include "engine/directory/stream_directory.h"

namespace sluice::engine {
namespace {

// So many of a partition's newest segments are held open, so that no rewrite can take them away.
constexpr std::size_t kSegmentsHeld = 32;

// A frame's checksum takes in all the runs before it, so one link vouches for them all.
Result<bool> begins_as(OpenSegment& segment, const SavedSegment& saved) {
  const SegmentFile& file = segment.file();
  if (!file.header || file.header->generation != saved.generation || saved.damaged_records > 0) {
    return false;
  }
  if (saved.end == segment.index()->end() || saved.end == file.start()) return true;
  bool is_linked = false;
  const auto check_run = [&](const index::RunEntry& run,
                             std::span<const index::ChunkEntry>) -> Result<> {
    const std::uint64_t position = run.position - sizeof(Frame);
    FileWindow window(*file.file, run.position);
    const std::optional<Frame> frame =
        parse_frame(SLUICE_TRY(window.view(position, sizeof(Frame))), saved.generation, position);
    is_linked = frame && frame->link() == saved.end.link;
    return {};
  };
  SLUICE_TRY(segment.for_each_run(saved.end.offset - 1, saved.end.offset, {}, check_run));
  return is_linked;
}

std::unexpected<Error> damaged(std::uint64_t records, const std::string& finding) {
  return fail(ErrorCode::kDamaged,
              std::to_string(records) + " of the records of " + finding +
                  "; verify the stream, and if it is damaged, restore it or keep the damage");
}

class Backup {
 public:
  Backup(StreamLog& log, const Layout& layout, const BackupOptions& options)
      : log_(log),
        stream_(log.context()),
        disk_(stream_.disk),
        layout_(layout),
        options_(options),
        progress_(options.on_progress, "backup", stream_.layout.directory()) {}

  Result<BackupTotals> run() {
    SLUICE_TRY(make_directories(disk_, layout_.directory()));
    SLUICE_TRY(find_earlier());  // Before a lock file is put there.
    SLUICE_TRY(disk_.make_as_private(layout_.directory(), stream_.layout.directory()));
    auto lock = WriterLock::acquire(stream_.runtime, layout_);
    if (!lock && lock.error().code == ErrorCode::kInUse) {
      return fail(ErrorCode::kInUse, "another backup is being written to " + layout_.directory());
    }
    const WriterLock held = SLUICE_TRY(std::move(lock));
    std::optional<Manifest> earlier = SLUICE_TRY(find_earlier());
    if (!earlier) SLUICE_TRY(write_manifest(disk_, layout_, earlier.emplace(Manifest{stream_.id})));
    // The last backup may have died before its manifest was durable.
    SLUICE_TRY(disk_.sync_directory(layout_.directory()));

    manifest_ = {stream_.id, earlier->number + 1};
    SLUICE_TRY(save_small_files());
    earlier->partitions.resize(log_.partitions().size());
    for (const auto& partition : log_.partitions()) {
      SLUICE_TRY(save_partition(*partition, earlier->partitions[partition->partition()]));
    }
    SLUICE_TRY(disk_.sync_directory(layout_.directory()));
    SLUICE_TRY(write_manifest(disk_, layout_, manifest_));
    for (std::uint32_t number = 0; number < manifest_.partitions.size(); ++number) {
      SLUICE_TRY(remove_all_but(number, manifest_.partitions[number]));
    }
    BackupTotals totals = manifest_.totals();
    totals.copied_bytes = progress_.bytes();
    return totals;
  }

 private:
  Result<std::optional<Manifest>> find_earlier() const {
    const auto refuse = [&](const std::string& why) {
      return fail(ErrorCode::kAlreadyExists,
                  layout_.directory() + why + "; a backup needs a directory of its own");
    };
    std::optional<Manifest> manifest = SLUICE_TRY(read_manifest(disk_, layout_));
    if (manifest && manifest->stream_id != stream_.id) {
      return refuse(" holds a backup of another stream, or of one that was deleted");
    }
    if (manifest) return manifest;
    auto names = disk_.list(layout_.directory());
    if (!names && names.error().number == ENOTDIR) return refuse(" is a file");
    for (const std::string& name : SLUICE_TRY(std::move(names))) {
      if (name != Layout::kLock && name != Layout::kUnfinished && name != "lost+found") {
        return refuse(" is not empty");
      }
    }
    return std::nullopt;
  }

  // Before the records, so that no position is ahead of them.
  Result<> save_small_files() {
    const StoredConfig stored = SLUICE_TRY(read_config(disk_, stream_.layout));
    if (stored.stream_id != stream_.id) {
      return fail(ErrorCode::kNotFound, stream_.layout.directory() + " has been deleted");
    }
    manifest_.config_file = encode_config(stream_.id, stored.config);
    manifest_.anchor = SLUICE_TRY(stream_.state.read_header())
                           .anchor.value_or(AgeClock::first_anchor(stream_.runtime));
    manifest_.position_files = SLUICE_TRY(read_position_files(disk_, stream_.layout));
    return {};
  }

  // All from one snapshot: an old segment beside a compacted later one could bring a key back.
  Result<> save_partition(PartitionLog& log, const SavedPartition& earlier) {
    SLUICE_TRY(remove_all_but(log.partition(), earlier));
    at_hand_.clear();
    for (const SavedSegment& segment : earlier.segments) at_hand_[segment.name] = segment;
    while (true) {
      const Snapshot snapshot = SLUICE_TRY(log.certain_snapshot(PartitionLog::Look::kNow));
      Result<std::optional<SavedPartition>> saved = save_snapshot(log, snapshot);
      if (saved && *saved) {
        if ((*saved)->missing_records() > 0 && !options_.keep_damaged) {
          return damaged((*saved)->missing_records(),
                         log.context()->directory() + " are in no file");
        }
        manifest_.partitions.push_back(**std::move(saved));
        return {};
      }
      if (!saved &&
          (progress_.was_stopped() || !SLUICE_TRY(log.explains(snapshot, &saved.error()))))
        return std::unexpected(saved.error());
    }
  }

  // Empty if the snapshot is too old.
  Result<std::optional<SavedPartition>> save_snapshot(PartitionLog& log, const Snapshot& snapshot) {
    SavedPartition saved{snapshot.state};
    if (snapshot.segments.empty()) return saved;
    std::vector<std::shared_ptr<OpenSegment>> held;
    for (const auto& segment :
         snapshot.segments.all() | std::views::reverse | std::views::take(kSegmentsHeld)) {
      held.push_back(SLUICE_TRY(segment->open()));
    }
    if (const auto& header = held.front()->file().header;
        header && header->producers_file_offset != 0) {
      saved.producers_file = SLUICE_TRY(read_whole(disk_, log.context()->path(Layout::kProducers)));
      // One from after a later roll has ids whose records the snapshot lacks.
      const PartitionState now = SLUICE_TRY(log.state(PartitionLog::Look::kNow));
      const auto table =
          parse_producers_file(std::to_underlying(log.context()->seed()), saved.producers_file);
      if (now.epoch != snapshot.state.epoch ||
          (table && table->offset > snapshot.state.confirmed_offset &&
           now.confirmed_offset > snapshot.state.confirmed_offset)) {
        return std::nullopt;
      }
    }
    SLUICE_TRY(make_directory_if_missing(disk_, layout_.partition(log.partition())));
    for (const auto& segment : snapshot.segments) {
      const auto open = SLUICE_TRY(segment->open());
      const OffsetRange wanted{snapshot.state.first_offset,
                               snapshot.stretch_at(segment->base_offset()).end_offset};
      saved.segments.push_back(SLUICE_TRY(save_segment(*log.context(), *open, wanted)));
    }
    saved.state.confirmed_offset =
        std::max(saved.state.confirmed_offset, saved.segments.back().end.offset);
    // The records that came meanwhile may have stray keys.
    if (!SLUICE_TRY(log.state(PartitionLog::Look::kNow)).has(PartitionState::kKeysRouted)) {
      saved.state.flags &= ~PartitionState::kKeysRouted;
    }
    SLUICE_TRY(disk_.sync_directory(layout_.partition(log.partition())));
    return saved;
  }

  Result<SavedSegment> save_segment(const SegmentContext& context, OpenSegment& segment,
                                    OffsetRange wanted) {
    const SegmentFile& source = segment.file();
    const auto path_of = [&](const SavedSegment& saved) {
      return layout_.partition_file(context.partition, saved.file_name());
    };
    SavedSegment saved{source.name, manifest_.number,
                       source.header ? source.header->generation : index::Generation{}};
    if (const auto known = at_hand_.find(source.name);
        known != at_hand_.end() && known->second.stub.empty() &&
        disk_.size_bytes(path_of(known->second)).value_or(0) >= known->second.end.position) {
      // An earlier copy is better than what has lost even its header.
      if (!source.header && known->second.end.offset == wanted.next) return known->second;
      if (SLUICE_TRY(begins_as(segment, known->second))) saved = known->second;
    }
    // The last segment may have grown since the snapshot.
    const index::Boundary end = segment.index()->end();
    wanted.next = std::max(wanted.next, end.offset);
    if (saved.end == end && end.offset == wanted.next) return saved;

    if (options_.local_only && source.file->is_remote()) {
      const auto stub = SLUICE_TRY(context.source->read_stub(context.partition, source.name));
      if (stub && !stub->damage) {
        return SavedSegment{.name = source.name, .stub = stub->encode()};
      }
    }
    at_hand_.erase(source.name);
    const std::string path = path_of(saved);
    const BadBlocks bad_blocks = options_.keep_damaged ? BadBlocks::kReadAsZeros : BadBlocks::kFail;
    SLUICE_TRY(copy_bytes(disk_, *source.file, bad_blocks, path, saved.end.position, end.position,
                          progress_));
    auto written = SLUICE_TRY(disk_.open(path, io::Access::kRead, io::Caching::kDirect));
    const SegmentFile copy =
        SLUICE_TRY(SegmentFile::from(context, source.name, std::move(written)));
    const Unreadable unreadable = SLUICE_TRY(count_unreadable(
        copy, saved.end.position == 0 ? copy.start() : saved.end, wanted, nullptr, progress_));
    saved.damaged_records = unreadable.records;
    saved.has_stray_bytes |= unreadable.has_stray_bytes;
    if (saved.damaged_records > 0 && !options_.keep_damaged) {
      return damaged(saved.damaged_records,
                     source.file->path() + " cannot be read from its copy, " + path);
    }
    saved.end = end;
    return at_hand_[source.name] = saved;
  }

  Result<> remove_all_but(std::uint32_t partition, const SavedPartition& kept) const {
    std::set<std::string> names;
    for (const SavedSegment& segment : kept.segments) names.insert(segment.file_name());
    for (const std::string& name :
         SLUICE_TRY(list_if_present(disk_, layout_.partition(partition)))) {
      if (!name.ends_with(SavedSegment::kSuffix) || names.contains(name)) continue;
      SLUICE_TRY(remove_if_present(disk_, layout_.partition_file(partition, name)));
    }
    return {};
  }

  StreamLog& log_;
  StreamContext& stream_;
  io::Disk& disk_;
  const Layout& layout_;
  const BackupOptions& options_;
  ProgressMeter progress_;
  Manifest manifest_;
  std::map<SegmentName, SavedSegment> at_hand_;  // Of this partition, in the backup's directory.
};

}  // namespace

Result<BackupTotals> back_up_stream(StreamLog& log, const Layout& backup,
                                    const BackupOptions& options) {
  if (options.keep_damaged) log.context().begin_salvage();
  return Backup(log, backup, options).run();
}

}  // namespace sluice::engine
