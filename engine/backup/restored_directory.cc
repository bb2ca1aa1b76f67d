#include "engine/backup/restored_directory.h"

#include <algorithm>
#include <chrono>

#include "engine/base/errors.h"
#include "engine/directory/files.h"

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

}  // namespace

PartitionState restored_state(PartitionState saved, Time now) {
  saved.flushed_offset = saved.confirmed_offset;
  saved.flags &= ~PartitionState::kOpen;
  saved.note_cut(epoch_after(saved.epoch, now));
  return saved;
}

Result<RestoredDirectory> RestoredDirectory::claim(io::Runtime& runtime, const Layout& layout,
                                                   const StoredConfig& stored,
                                                   const LeaveArchive& leave_archive) {
  WriterLock lock = SLUICE_TRY(claim_stream_directory(runtime, layout, leave_archive));
  SLUICE_TRY(replace_file(runtime.disk(), layout.directory(), layout.file(Layout::kDeleted),
                          encode_config(stored.stream_id, stored.config), io::Caching::kCached));
  return RestoredDirectory(runtime.disk(), layout, stored.stream_id, std::move(lock));
}

Result<> RestoredDirectory::finish(std::span<const PartitionState> states,
                                   const ClockAnchor& anchor,
                                   std::span<const SavedFile> position_files) const {
  const Layout consumers(layout_.file(Layout::kConsumers));
  for (const SavedFile& file : position_files) {
    SLUICE_TRY(make_directory_if_missing(disk_, consumers.directory()));
    SLUICE_TRY(replace_file(disk_, consumers.directory(), consumers.file(file.name), file.bytes,
                            io::Caching::kCached));
  }
  SLUICE_TRY(replace_file(disk_, layout_.directory(), layout_.file(Layout::kState),
                          StateFile::initial_bytes(stream_id_, states, anchor),
                          io::Caching::kCached));
  SLUICE_TRY(disk_.rename(layout_.file(Layout::kDeleted), layout_.file(Layout::kConfig)));
  SLUICE_TRY(disk_.sync_directory(layout_.directory()));
  return {};
}

}  // namespace sluice::engine
