#include "engine/directory/files.h"

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "engine/base/errors.h"
#include "engine/directory/layout.h"
#include "io/support/bytes.h"

namespace sluice::engine {
namespace {

constexpr io::ByteRange kWriteLock{.position = 0, .size_bytes = 1};

Result<> except(int error_number, const io::Result<>& result) {
  if (result || result.error().number == error_number) return {};
  return std::unexpected(as_error(result.error()));
}

// A parent that this user may not read, or whose file system has no flush, such as squashfs.
bool cannot_be_synced(const io::Error& error) {
  return error.number == EACCES || error.number == EPERM || error.number == EINVAL ||
         error.number == ENOTSUP;
}

}  // namespace

Result<std::shared_ptr<io::File>> open_if_present(io::Disk& disk, const std::string& path,
                                                  io::Access access) {
  auto file = disk.open(path, access, io::Caching::kCached);
  if (!file && (file.error().number == ENOENT || file.error().number == ENOTDIR)) return nullptr;
  return SLUICE_TRY(std::move(file));
}

Result<> remove_if_present(io::Disk& disk, const std::string& path) {
  return except(ENOENT, disk.remove(path));
}

Result<> make_directory_if_missing(io::Disk& disk, const std::string& path) {
  return except(EEXIST, disk.make_directory(path));
}

// Also syncs the parents that were there: whoever made them may have died before it could.
Result<> make_directories(io::Disk& disk, const std::filesystem::path& directory) {
  const std::filesystem::path parent = directory.parent_path();
  if (parent == directory) return {};
  SLUICE_TRY(make_directories(disk, parent));
  if (!disk.size_bytes(directory)) {
    SLUICE_TRY(make_directory_if_missing(disk, directory));
    SLUICE_TRY(disk.sync_directory(parent));
  } else if (auto synced = disk.sync_directory(parent);
             !synced && !cannot_be_synced(synced.error())) {
    SLUICE_TRY(synced);
  }
  return {};
}

Result<> write_padded(io::File& file, std::uint64_t position, std::string_view bytes) {
  if (bytes.empty()) return {};
  // Freshly mapped, so all zeros.
  const auto buffer =
      SLUICE_TRY(io::Buffer::map(io::align_up(bytes.size(), file.alignment_bytes())));
  io::store_bytes(buffer->data(), bytes);
  SLUICE_TRY(file.write(position, {buffer->data(), buffer->size_bytes()}));
  return {};
}

Result<> write_new_file(io::Disk& disk, const std::string& path, std::string_view bytes) {
  SLUICE_TRY(remove_if_present(disk, path));
  const auto file = SLUICE_TRY(disk.open(path, io::Access::kReplace, io::Caching::kCached));
  SLUICE_TRY(file->write(0, bytes));
  SLUICE_TRY(file->sync());
  return {};
}

Result<std::optional<std::string>> read_if_present(io::Disk& disk, const std::string& path,
                                                   std::uint64_t max_bytes) {
  const auto file = SLUICE_TRY(open_if_present(disk, path));
  if (!file) return std::nullopt;
  const std::uint64_t size_bytes = std::min(SLUICE_TRY(file->size_bytes()), max_bytes);
  return SLUICE_TRY(file->read_string(0, size_bytes));
}

Result<> replace_file(io::Disk& disk, const std::string& directory, const std::string& path,
                      std::string_view bytes, io::Caching caching,
                      std::string_view unfinished_name) {
  const std::string unfinished = Layout(directory).file(unfinished_name);
  // Not emptied in place: after a crash, an earlier one may also go by the name it was given.
  SLUICE_TRY(remove_if_present(disk, unfinished));
  const auto write = [&]() -> Result<> {
    const auto file = SLUICE_TRY(disk.open(unfinished, io::Access::kReplace, caching));
    SLUICE_TRY(write_padded(*file, 0, bytes));
    SLUICE_TRY(file->sync());
    SLUICE_TRY(disk.rename(unfinished, path));
    return {};
  };
  if (Result<> written = write(); !written) {
    std::ignore = disk.remove(unfinished);
    return written;
  }
  SLUICE_TRY(disk.sync_directory(directory));
  return {};
}

void pause_between_lock_tries(io::Runtime& runtime) {
  io::Latch never_opened;
  runtime.wait(never_opened, io::deadline_after(std::chrono::milliseconds(1)));
}

Result<> lock_for_writing(io::Runtime& runtime, io::File& file) {
  for (int tries = 0; tries < kLockTries; ++tries) {
    if (SLUICE_TRY(file.try_lock(kWriteLock))) return {};
    pause_between_lock_tries(runtime);
  }
  return fail(ErrorCode::kInUse, file.path() +
                                     " is still being written by another process, or by one that "
                                     "was killed; stop it, then try again");
}

void unlock_and_drop(std::shared_ptr<io::File>& file) {
  if (file) std::ignore = file->unlock(kWriteLock);
  file.reset();
}

}  // namespace sluice::engine
