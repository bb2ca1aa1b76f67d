#include "engine/backup/saved_files.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "engine/base/errors.h"
#include "engine/directory/files.h"

namespace sluice::engine {

Result<std::vector<std::string>> list_if_present(io::Disk& disk, const std::string& directory) {
  auto names = disk.list(directory);
  if (!names && names.error().number == ENOENT) return std::vector<std::string>();
  return SLUICE_TRY(std::move(names));
}

Result<std::string> read_whole(io::Disk& disk, const std::string& path) {
  constexpr int kMaxReadsOfOneFile = 100;
  const auto file = SLUICE_TRY(open_if_present(disk, path));
  std::string bytes;
  for (int reads = 0; file && reads < kMaxReadsOfOneFile; ++reads) {
    const std::uint64_t size_bytes = SLUICE_TRY(file->size_bytes());
    std::string again = SLUICE_TRY(file->read_string(0, size_bytes));
    if (again == bytes) break;
    bytes = std::move(again);
  }
  return bytes;
}

Result<std::vector<SavedFile>> read_position_files(io::Disk& disk, const Layout& stream) {
  std::vector<SavedFile> files;
  const Layout consumers(stream.file(Layout::kConsumers));
  for (std::string& name : SLUICE_TRY(list_if_present(disk, consumers.directory()))) {
    if (name == Layout::kLock || name == Layout::kUnfinished) continue;
    std::string bytes = SLUICE_TRY(read_whole(disk, consumers.file(name)));
    if (!bytes.empty()) files.push_back({std::move(name), std::move(bytes)});
  }
  std::ranges::sort(files, {}, &SavedFile::name);
  return files;
}

}  // namespace sluice::engine
