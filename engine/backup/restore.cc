#include "engine/backup/restore.h"

#include <memory>
#include <string>
#include <vector>

#include "engine/backup/manifest.h"
#include "engine/backup/restored_directory.h"
#include "engine/backup/segment_transfer.h"
#include "engine/directory/files.h"
#include "engine/directory/stream_directory.h"
#include "engine/partition/stream_log.h"

namespace sluice::engine {
namespace {

Result<> restore_stub(const SegmentContext& context, const SavedSegment& saved,
                      const std::string& url) {
  const std::string path = context.path(saved.name, Layout::kStubSuffix);
  const Stub stub = SLUICE_TRY(Stub::parse(saved.stub, path));
  Stores& stores = context.source->archive().stores();
  const std::shared_ptr<ObjectStore> store = SLUICE_TRY(stores.open(url));
  if (!SLUICE_TRY(stub.is_in(*store, stores.stop_token()))) {
    return fail(ErrorCode::kDamaged,
                "this backup needs " + stub.key.text() +
                    ", which is no longer in the archive; restore a later backup, or the archive");
  }
  return write_new_file(context.stream->disk, path, saved.stub);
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
                                         const SavedPartition& saved,
                                         const std::string& archive_url, ProgressMeter& progress) {
  const PartitionState state = restored_state(saved.state, context.stream->runtime.now());
  if (saved.segments.empty()) return state;
  io::Disk& disk = context.stream->disk;
  SLUICE_TRY(make_directory_if_missing(disk, context.directory()));
  for (auto segment = saved.segments.begin(); segment != saved.segments.end(); ++segment) {
    const auto next = std::next(segment);
    const std::uint64_t end_offset =
        next == saved.segments.end() ? state.confirmed_offset : next->name.base_offset;
    SLUICE_TRY(segment->stub.empty() ? restore_segment(context, backup, *segment,
                                                       {state.first_offset, end_offset}, progress)
                                     : restore_stub(context, *segment, archive_url));
  }
  if (!saved.producers_file.empty()) {
    SLUICE_TRY(replace_file(disk, context.directory(), context.path(Layout::kProducers),
                            saved.producers_file, io::Caching::kCached));
  }
  SLUICE_TRY(disk.sync_directory(context.directory()));
  return state;
}

}  // namespace

Result<BackupTotals> restore_stream(Stores& stores, SegmentCache& cache,
                                    const LeaveArchive& leave_archive, const Layout& backup,
                                    const Layout& layout, const OnProgress& on_progress) {
  io::Runtime& runtime = stores.runtime();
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
  const RestoredDirectory directory =
      SLUICE_TRY(RestoredDirectory::claim(runtime, layout, *stored, leave_archive));
  SLUICE_TRY(disk.make_as_private(layout.directory(), backup.directory()));
  const StreamLog log(std::make_shared<StreamContext>(runtime, layout, *stored, Role::kObserver),
                      cache, stores, stored->config.partitions);
  ProgressMeter progress(on_progress, "restore", layout.directory());
  std::vector<PartitionState> states;
  for (const auto& partition : log.partitions()) {
    states.push_back(SLUICE_TRY(restore_partition(*partition->context(), backup,
                                                  manifest->partitions[partition->partition()],
                                                  stored->config.archive, progress)));
  }
  SLUICE_TRY(directory.finish(states, manifest->anchor, manifest->position_files));
  BackupTotals totals = manifest->totals();
  totals.copied_bytes = progress.bytes();
  return totals;
}

}  // namespace sluice::engine
