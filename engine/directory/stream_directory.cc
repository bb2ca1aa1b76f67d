#include "engine/directory/stream_directory.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <vector>

#include "engine/base/errors.h"
#include "engine/directory/age_clock.h"
#include "engine/directory/files.h"
#include "engine/directory/state_file.h"

namespace sluice::engine {
namespace {

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Whether the file is one of ours, and not just named like one.
Result<bool> holds_config(io::Disk& disk, const std::string& path) {
  const auto file = SLUICE_TRY(open_if_present(disk, path));
  if (!file) return false;
  const auto bytes =
      file->read_string(0, std::min(SLUICE_TRY(file->size_bytes()), kMaxConfigFileBytes));
  return bytes && bytes->contains("SLUICEcf");
}

// True if the directory holds what is left of a stream that was being deleted.
Result<bool> check_free_for_stream(io::Disk& disk, const Layout& layout) {
  auto listed = disk.list(layout.directory());
  if (!listed && listed.error().number == ENOTDIR) {
    return fail(ErrorCode::kAlreadyExists,
                layout.directory() + " is a file; a stream needs a directory of its own");
  }
  const std::vector<std::string> names = SLUICE_TRY(std::move(listed));
  if (SLUICE_TRY(holds_config(disk, layout.file(Layout::kConfig)))) {
    return fail(ErrorCode::kAlreadyExists,
                layout.directory() + " is a stream already; open it, or choose another directory");
  }
  if (SLUICE_TRY(holds_config(disk, layout.file(Layout::kDeleted)))) return true;
  // A creation that was cut short leaves these, the lock first; a mount point has the last.
  const bool left_by_us = contains(names, Layout::kLock);
  for (const std::string& name : names) {
    const bool ours =
        name == Layout::kLock || name == Layout::kState || name == Layout::kUnfinished;
    if ((ours && left_by_us) || name == "lost+found") continue;
    return fail(ErrorCode::kAlreadyExists,
                layout.directory() + " is not empty; a stream needs a directory of its own");
  }
  return false;
}

// Removes a directory unless something else is in it.
Result<> remove_if_empty(io::Disk& disk, const std::string& directory) {
  const auto removed = disk.remove(directory);
  if (!removed && removed.error().number != ENOTEMPTY && removed.error().number != EBUSY) {
    SLUICE_TRY(removed);
  }
  return {};
}

bool is_partition_file(std::string_view name) {
  return Layout::is_temporary(name) || name == Layout::kProducers ||
         SegmentName::parse(name, Layout::kMergeSuffix) ||
         SegmentName::parse(name, Layout::kLogSuffix) ||
         SegmentName::parse(name, Layout::kIndexSuffix) ||
         SegmentName::parse(name, Layout::kStubSuffix) ||
         SegmentName::parse(name, Layout::kUnreadableSuffix);
}

// A link to a directory is removed by the first try, so it is never followed.
Result<> remove_tree(io::Disk& disk, const std::string& path) {
  const auto removed = disk.remove(path);
  if (removed || removed.error().number == ENOENT) return {};
  if (removed.error().number != ENOTEMPTY) SLUICE_TRY(removed);
  const std::vector<std::string> names = SLUICE_TRY(disk.list(path));
  for (const std::string& name : names) SLUICE_TRY(remove_tree(disk, Layout(path).file(name)));
  return remove_if_present(disk, path);
}

// Removes all but the lock. The mark that says why goes last.
Result<> finish_deleting(io::Disk& disk, const Layout& layout, const LeaveArchive& leave_archive) {
  const std::vector<std::string> names = SLUICE_TRY(disk.list(layout.directory()));
  if (contains(names, Layout::kArchive)) {
    // Or a power cut could bring the stream back without its objects.
    SLUICE_TRY(disk.sync_directory(layout.directory()));
    const auto bytes =
        SLUICE_TRY(read_if_present(disk, layout.file(Layout::kDeleted), kMaxConfigFileBytes));
    if (const auto stored = parse_config(bytes.value_or(""))) {
      SLUICE_TRY(leave_archive(layout, *stored));
    }
  }
  for (const std::string& name : names) {
    if (!Layout::is_partition(name)) continue;
    const Layout partition(layout.file(name));
    const std::vector<std::string> files = SLUICE_TRY(disk.list(partition.directory()));
    for (const std::string& file : files) {
      if (is_partition_file(file)) SLUICE_TRY(disk.remove(partition.file(file)));
    }
    SLUICE_TRY(remove_if_empty(disk, partition.directory()));
  }
  SLUICE_TRY(remove_tree(disk, layout.file(Layout::kConsumers)));
  SLUICE_TRY(remove_tree(disk, layout.file(Layout::kReplica)));
  for (const auto name : {Layout::kState, Layout::kUnfinished, Layout::kGuests, Layout::kArchive,
                          Layout::kNextArchive, Layout::kReserve}) {
    SLUICE_TRY(remove_if_present(disk, layout.file(name)));
  }
  SLUICE_TRY(disk.sync_directory(layout.directory()));
  return remove_if_present(disk, layout.file(Layout::kDeleted));
}

// For a directory with no config of ours.
std::unexpected<Error> why_not_a_stream(io::Disk& disk, const Layout& layout) {
  const auto names = disk.list(layout.directory());
  if (!names && names.error().number == ENOENT) {
    return fail(ErrorCode::kNotFound,
                layout.directory() + " does not exist; check the path, or create the stream");
  }
  if (!names && names.error().number != ENOTDIR) return std::unexpected(as_error(names.error()));
  if (names && !contains(*names, Layout::kDeleted) && contains(*names, Layout::kState) &&
      std::ranges::any_of(*names, Layout::is_partition)) {
    return fail(ErrorCode::kDamaged, layout.file(Layout::kConfig) +
                                         " is missing or damaged; restore it from a backup " +
                                         "(the records are untouched)");
  }
  return fail(ErrorCode::kNotFound, layout.directory() + " is not a stream; check the path");
}

}  // namespace

Result<WriterLock> claim_stream_directory(io::Runtime& runtime, const Layout& layout,
                                          const LeaveArchive& leave_archive) {
  io::Disk& disk = runtime.disk();
  SLUICE_TRY(make_directories(disk, layout.directory()));
  SLUICE_TRY(check_free_for_stream(disk, layout));  // Before the lock file is put there.
  WriterLock lock = SLUICE_TRY(WriterLock::acquire(runtime, layout));
  if (SLUICE_TRY(check_free_for_stream(disk, layout)))
    SLUICE_TRY(finish_deleting(disk, layout, leave_archive));
  SLUICE_TRY(disk.sync_directory(layout.directory()));
  return lock;
}

Result<WriterLock> create_stream_directory(io::Runtime& runtime, const Layout& layout,
                                           const StreamConfig& config, std::uint64_t stream_id,
                                           const LeaveArchive& leave_archive) {
  WriterLock lock = SLUICE_TRY(claim_stream_directory(runtime, layout, leave_archive));
  const std::vector states(config.partitions, PartitionState::starting_at(config.first_offset));
  SLUICE_TRY(
      replace_file(runtime.disk(), layout.directory(), layout.file(Layout::kState),
                   StateFile::initial_bytes(stream_id, states, AgeClock::first_anchor(runtime)),
                   io::Caching::kCached));
  SLUICE_TRY(write_config(runtime.disk(), layout, stream_id, config));
  return lock;
}

Result<bool> holds_replica(io::Disk& disk, const Layout& layout) {
  auto size_bytes = disk.size_bytes(layout.file(Layout::kReplica));
  if (!size_bytes &&
      (size_bytes.error().number == ENOENT || size_bytes.error().number == ENOTDIR)) {
    return false;
  }
  SLUICE_TRY(std::move(size_bytes));
  return true;
}

std::unexpected<Error> refuse_replica(const Layout& layout) {
  return fail(ErrorCode::kReadOnly,
              layout.directory() +
                  " is one replica of a cluster's stream, and cannot be changed alone; publish to "
                  "its leader, or use sluice cluster");
}

Result<StoredConfig> read_config(io::Disk& disk, const Layout& layout) {
  const std::string path = layout.file(Layout::kConfig);
  const auto file = SLUICE_TRY(open_if_present(disk, path));
  if (!file) return why_not_a_stream(disk, layout);
  auto bytes = file->read_string(0, std::min(SLUICE_TRY(file->size_bytes()), kMaxConfigFileBytes));
  if (!bytes && bytes.error().number == EISDIR) return why_not_a_stream(disk, layout);
  auto stored = parse_config(SLUICE_TRY(std::move(bytes)));
  if (stored) return std::move(*stored);
  if (stored.error() == io::EnvelopeFault::kTooNew) return too_new(path);
  if (!SLUICE_TRY(holds_config(disk, path))) return why_not_a_stream(disk, layout);
  return fail(ErrorCode::kDamaged,
              path + " is damaged; restore it from a backup (the records are untouched)");
}

Result<> write_config(io::Disk& disk, const Layout& layout, std::uint64_t stream_id,
                      const StreamConfig& config) {
  return replace_file(disk, layout.directory(), layout.file(Layout::kConfig),
                      encode_config(stream_id, config), io::Caching::kCached);
}

Result<> remove_stream_directory(io::Runtime& runtime, const Layout& layout,
                                 const LeaveArchive& leave_archive,
                                 std::optional<WriterLock> lock) {
  io::Disk& disk = runtime.disk();
  const bool half_deleted = SLUICE_TRY(holds_config(disk, layout.file(Layout::kDeleted)));
  if (!half_deleted) SLUICE_TRY(read_config(disk, layout));
  if (!lock) lock.emplace(SLUICE_TRY(WriterLock::acquire(runtime, layout)));
  if (!half_deleted) {
    SLUICE_TRY(disk.rename(layout.file(Layout::kConfig), layout.file(Layout::kDeleted)));
    SLUICE_TRY(disk.sync_directory(layout.directory()));
  }
  SLUICE_TRY(finish_deleting(disk, layout, leave_archive));
  SLUICE_TRY(remove_if_present(disk, layout.file(Layout::kLock)));
  return remove_if_empty(disk, layout.directory());
}

}  // namespace sluice::engine
