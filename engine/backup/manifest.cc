#include "engine/backup/manifest.h"

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "engine/base/errors.h"
#include "engine/base/fields.h"
#include "engine/directory/files.h"
#include "io/envelope.h"

namespace sluice::engine {

template <>
struct Fields<SavedSegment> {
  static auto of(auto& each) {
    return std::tie(each.name.base_offset, each.name.revision, each.name.end_offset,
                    each.name.is_cut, each.backup_number, each.generation, each.end,
                    each.damaged_records, each.has_stray_bytes, each.stub);
  }
};
template <>
struct Fields<SavedPartition> {
  static auto of(auto& each) { return std::tie(each.state, each.producers_file, each.segments); }
};
template <>
struct Fields<Manifest> {
  static auto of(auto& each) {
    return std::tie(each.stream_id, each.number, each.config_file, each.anchor, each.position_files,
                    each.partitions);
  }
};

namespace {

constexpr io::EnvelopeKind kManifestKind{"SLUICEbk"};
constexpr std::uint64_t kMaxManifestBytes = std::uint64_t{2} << 30;

}  // namespace

BackupTotals Manifest::totals() const {
  BackupTotals totals;
  for (const SavedPartition& partition : partitions) {
    totals.damaged_records += partition.missing_records();
    for (const SavedSegment& segment : partition.segments) {
      totals.bytes += segment.end.position;
      totals.damaged_records += segment.damaged_records;
    }
  }
  return totals;
}

bool Manifest::needs_archive() const {
  return std::ranges::any_of(partitions, [](const SavedPartition& partition) {
    return std::ranges::any_of(partition.segments,
                               [](const SavedSegment& segment) { return !segment.stub.empty(); });
  });
}

Result<std::optional<Manifest>> read_manifest(io::Disk& disk, const Layout& backup) {
  const auto file = SLUICE_TRY(open_if_present(disk, backup.file(Manifest::kFileName)));
  if (!file) return std::nullopt;
  auto read = file->read_string(0, std::min(SLUICE_TRY(file->size_bytes()), 2 * kMaxManifestBytes));
  if (!read && read.error().number == EISDIR) return std::nullopt;
  const std::string bytes = SLUICE_TRY(std::move(read));
  if (!bytes.contains(kManifestKind.magic)) return std::nullopt;
  const auto stored = io::unwrap_either(kManifestKind, bytes, bytes.size() / 2);
  if (!stored && stored.error() == io::EnvelopeFault::kTooNew) return too_new(file->path());
  Manifest manifest;
  if (!stored || !FieldReader(stored->payload).take(manifest) ||
      std::ranges::any_of(manifest.position_files, &SavedFile::leaves_its_directory)) {
    return fail(
        ErrorCode::kDamaged,
        file->path() + " is damaged, so this backup is of no use; make a new one elsewhere");
  }
  return manifest;
}

Result<> write_manifest(io::Disk& disk, const Layout& backup, const Manifest& manifest) {
  FieldWriter fields;
  const std::size_t size_bytes = io::kEnvelopeBytes + fields.put(manifest).bytes().size();
  if (size_bytes > kMaxManifestBytes) {
    return over_limit("the size in bytes of a backup's positions, producers and list of segments",
                      size_bytes, kMaxManifestBytes);
  }
  return replace_file(disk, backup.directory(), backup.file(Manifest::kFileName),
                      io::wrap_twice(kManifestKind, fields.bytes(), size_bytes),
                      io::Caching::kCached);
}

}  // namespace sluice::engine
