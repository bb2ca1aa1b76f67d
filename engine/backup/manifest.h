// The file that says what a backup holds. Replacing it is the one step that makes a backup count.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/backup/saved_files.h"
#include "engine/directory/layout.h"
#include "engine/directory/state_file.h"
#include "index/entries.h"
#include "index/index_file.h"
#include "sluice/stream.h"

namespace sluice::engine {

struct SavedSegment {
  // Its file, in the directory of its partition. That may have more than `end` says.
  std::string file_name() const {
    return name.file_name('.' + std::to_string(backup_number) + std::string(kSuffix));
  }

  static constexpr std::string_view kSuffix = ".saved";

  SegmentName name;
  std::uint64_t backup_number = 0;  // Of the backup that made the file.
  index::Generation generation{};
  index::Boundary end;
  std::uint64_t damaged_records = 0;
  bool has_stray_bytes = false;  // See ScanOutcome.
  std::string stub;              // If not empty, it is left to the archive, and has no file.
};

struct SavedPartition {
  // Those before its first segment, whose files were lost.
  std::uint64_t missing_records() const {
    const std::uint64_t offset =
        segments.empty() ? state.confirmed_offset : segments.front().name.base_offset;
    return offset > state.first_offset ? offset - state.first_offset : 0;
  }

  PartitionState state;
  std::string producers_file;  // Empty if its segments need none.
  std::vector<SavedSegment> segments;
};

struct Manifest {
  static constexpr std::string_view kFileName = "backup";

  BackupTotals totals() const;
  bool needs_archive() const;

  std::uint64_t stream_id = 0;
  std::uint64_t number = 0;  // Counts the backups. While it is 0, the first is not finished.
  std::string config_file;
  ClockAnchor anchor;
  std::vector<SavedFile> position_files;
  std::vector<SavedPartition> partitions;
};

// Empty if the directory has none.
Result<std::optional<Manifest>> read_manifest(io::Disk& disk, const Layout& backup);
Result<> write_manifest(io::Disk& disk, const Layout& backup, const Manifest& manifest);

}  // namespace sluice::engine
