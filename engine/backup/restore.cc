#include "engine/backup/restore.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "engine/backup/manifest.h"
#include "engine/backup/segment_transfer.h"
#include "engine/directory/files.h"
#include "engine/directory/stream_directory.h"
#include "engine/partition/stream_log.h"

namespace sluice::engine {
namespace {

// A position from after the backup is rewound only by a later epoch. The stream may have gone
// through more, and so may one that was restored before, so this counts seconds too.
std::uint32_t epoch_after(std::uint32_t saved_epoch, Time now) {
  constexpr std::uint32_t kPassedOver = std::uint32_t{1} << 16;
  constexpr std::chrono::sys_days kOrigin = std::chrono::year(2026) / 1 / 1;
  const std::int64_t seconds = std::chrono::floor<std::chrono::seconds>(now - kOrigin).count();
  return std::max(saved_epoch + kPassedOver,
                  static_cast<std::uint32_t>(std::clamp<std::int64_t>(seconds, 0, INT32_MAX)));
}

Result<> restore_segment(const SegmentContext& context, const Layout& backup,
                         const SavedSegment& saved, OffsetRange wanted, ProgressMeter& progress) {
  io::Disk& disk = context.stream->disk;
  const auto source =
      SLUICE_TRY(disk.open(backup.partition_file(context.partition, saved.file_name()),
                           io::Access::kRead, io::Caching::kDirect));
  const auto damaged = [&](const std::string& finding) {
    return fail(ErrorCode::kDamaged,
                source->path() + " is damaged: " + finding + "; use another backup");
  };
  if (SLUICE_TRY(source->size_bytes()) < saved.end.position) return damaged("it is cut short");
  SLUICE_TRY(copy_bytes(disk, *source, BadBlocks::kFail, context.path(saved.name), 0,
                        saved.end.position, progress));
  const SegmentFile copy = SLUICE_TRY(SegmentFile::open(context, saved.name));
  const auto index = context.make_index(saved.generation, copy.start());
  const Unreadable unreadable =
      SLUICE_TRY(count_unreadable(copy, copy.start(), wanted, index.get(), progress));
  if (unreadable.records > saved.damaged_records) {
    return damaged(std::to_string(unreadable.records) + " of its records cannot be read");
  }
  if (unreadable.has_stray_bytes && !saved.has_stray_bytes) {
    return damaged("its records are intact, but its producers' ids may not be");
  }
  if (!copy.header) return {};
  const auto index_file = SLUICE_TRY(disk.open(context.path(saved.name, Layout::kIndexSuffix),
                                               io::Access::kReplace, io::Caching::kCached));
  SLUICE_TRY(index->store_all(*index_file));
  SLUICE_TRY(index_file->sync());
  return {};
}

// Returns its state.
Result<PartitionState> restore_partition(const SegmentContext& context, const Layout& backup,
                                         const SavedPartition& saved, ProgressMeter& progress) {
  PartitionState state = saved.state;
  state.flushed_offset = state.confirmed_offset;
  state.flags &= ~PartitionState::kOpen;
  state.note_cut(epoch_after(state.epoch, context.stream->runtime.now()));
  if (saved.segments.empty()) return state;
  io::Disk& disk = context.stream->disk;
  SLUICE_TRY(make_directory_if_missing(disk, context.directory()));
  for (auto segment = saved.segments.begin(); segment != saved.segments.end(); ++segment) {
    const auto next = std::next(segment);
    const std::uint64_t end_offset =
        next == saved.segments.end() ? state.confirmed_offset : next->name.base_offset;
    SLUICE_TRY(
        restore_segment(context, backup, *segment, {state.first_offset, end_offset}, progress));
  }
  if (!saved.producers_file.empty()) {
    SLUICE_TRY(replace_file(disk, context.directory(), context.path(Layout::kProducers),
                            saved.producers_file, io::Caching::kCached));
  }
  SLUICE_TRY(disk.sync_directory(context.directory()));
  return state;
}

Result<> restore_positions(io::Disk& disk, const Layout& layout, const Manifest& manifest) {
  const Layout consumers(layout.file(Layout::kConsumers));
  for (const SavedFile& file : manifest.position_files) {
    SLUICE_TRY(make_directory_if_missing(disk, consumers.directory()));
    SLUICE_TRY(replace_file(disk, consumers.directory(), consumers.file(file.name), file.bytes,
                            io::Caching::kCached));
  }
  return {};
}

}  // namespace

Result<BackupTotals> restore_stream(io::Runtime& runtime, SegmentCache& cache, const Layout& backup,
                                    const Layout& layout, const OnProgress& on_progress) {
  io::Disk& disk = runtime.disk();
  const std::optional<Manifest> manifest = SLUICE_TRY(read_manifest(disk, backup));
  if (!manifest || manifest->number == 0) {
    return fail(ErrorCode::kNotFound,
                backup.directory() + (manifest ? " holds only a backup that was never finished"
                                               : " is not a backup; check the path"));
  }
  const auto stored = parse_config(manifest->config_file);
  if (!stored || stored->config.partitions != manifest->partitions.size()) {
    return too_new(backup.file(Manifest::kFileName));
  }
  const WriterLock lock = SLUICE_TRY(claim_stream_directory(runtime, layout));
  SLUICE_TRY(disk.make_as_private(layout.directory(), backup.directory()));
  // Under this name it is no stream yet, and whoever comes next clears away what a failure leaves.
  SLUICE_TRY(replace_file(disk, layout.directory(), layout.file(Layout::kDeleted),
                          manifest->config_file, io::Caching::kCached));

  const StreamLog log(std::make_shared<StreamContext>(runtime, layout, *stored, Role::kObserver),
                      cache, stored->config.partitions);
  ProgressMeter progress(on_progress, "restore", layout.directory());
  std::vector<PartitionState> states;
  for (const auto& partition : log.partitions()) {
    states.push_back(SLUICE_TRY(restore_partition(
        *partition->context(), backup, manifest->partitions[partition->partition()], progress)));
  }
  SLUICE_TRY(restore_positions(disk, layout, *manifest));
  SLUICE_TRY(replace_file(disk, layout.directory(), layout.file(Layout::kState),
                          StateFile::initial_bytes(stored->stream_id, states, manifest->anchor),
                          io::Caching::kCached));
  SLUICE_TRY(disk.rename(layout.file(Layout::kDeleted), layout.file(Layout::kConfig)));
  SLUICE_TRY(disk.sync_directory(layout.directory()));
  BackupTotals totals = manifest->totals();
  totals.copied_bytes = progress.bytes();
  return totals;
}

}  // namespace sluice::engine
