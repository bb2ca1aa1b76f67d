#include "engine/remote/directory_store.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "engine/base/errors.h"
#include "engine/base/file_window.h"
#include "engine/directory/files.h"
#include "engine/remote/object_keys.h"
#include "io/checksum.h"

namespace sluice::engine {
namespace {

constexpr std::string_view kPartSuffix = ".part";
constexpr std::uint64_t kPutStepBytes = std::uint64_t{1} << 20;
// An append elsewhere on the device waits for all that a flush has to write.
constexpr std::uint64_t kPutBytesBetweenFlushes = std::uint64_t{8} << 20;

class DirectoryStore final : public ObjectStore {
 public:
  DirectoryStore(io::Runtime& runtime, Layout root)
      : runtime_(runtime), disk_(runtime.disk()), root_(std::move(root)) {}

  Result<> put(std::string_view key, std::uint64_t size_bytes, const Source& source,
               const std::stop_token& stop) override {
    const std::filesystem::path path = root_.file(key);
    const std::string part = path.native() + '.' + hex_id(runtime_.random()).append(kPartSuffix);
    const Result<> stored = [&]() -> Result<> {
      SLUICE_TRY(make_directories(disk_, path.parent_path()));
      const std::uint64_t digest = SLUICE_TRY(write_part(part, size_bytes, source, stop));
      if (SLUICE_TRY(read_digest(part, size_bytes)) != digest) {
        return fail(ErrorCode::kIo, part + " does not read back as it was written");
      }
      SLUICE_TRY(disk_.rename(part, path));
      SLUICE_TRY(disk_.sync_directory(path.parent_path()));
      return {};
    }();
    if (!stored) std::ignore = disk_.remove(part);
    return stored;
  }

  Result<std::size_t> get(std::string_view key, std::uint64_t position, std::span<char> into,
                          const std::stop_token& /*stop*/) override {
    const std::filesystem::path path = root_.file(key);
    const auto file = SLUICE_TRY(open_if_present(disk_, path));
    if (file) return SLUICE_TRY(file->read(position, into));
    if (disk_.size_bytes(path.parent_path())) {
      return fail(ErrorCode::kNotFound, path.native() + " is missing");
    }
    return fail(ErrorCode::kUnavailable,
                "the archive in " + root_.directory() + " is not there; check that it is mounted");
  }

  Result<std::vector<Object>> list(std::string_view prefix,
                                   const std::stop_token& /*stop*/) override {
    std::vector<Object> objects;
    for (std::string& key : SLUICE_TRY(find_files(prefix))) {
      if (key.ends_with(kPartSuffix)) continue;
      const io::Result<std::uint64_t> size_bytes = disk_.size_bytes(root_.file(key));
      // One that has just gone is listed all the same, or its successor might be missed as well.
      if (!size_bytes && size_bytes.error().number != ENOENT) SLUICE_TRY(size_bytes);
      objects.push_back({std::move(key), size_bytes.value_or(0)});
    }
    return objects;
  }

  Result<> remove(std::string_view key, const std::stop_token& /*stop*/) override {
    const std::filesystem::path path = root_.file(key);
    SLUICE_TRY(remove_if_present(disk_, path));
    const io::Result<> synced = disk_.sync_directory(path.parent_path());
    if (!synced && synced.error().number != ENOENT) SLUICE_TRY(synced);
    return {};
  }

  Result<> discard_unfinished(std::string_view prefix, const std::stop_token& stop) override {
    for (const std::string& key : SLUICE_TRY(find_files(prefix))) {
      if (key.ends_with(kPartSuffix)) SLUICE_TRY(remove(key, stop));
    }
    return {};
  }

 private:
  Result<std::uint64_t> write_part(const std::string& path, std::uint64_t size_bytes,
                                   const Source& source, const std::stop_token& stop) const {
    const auto file = SLUICE_TRY(disk_.open(path, io::Access::kReplace, io::Caching::kCached));
    std::uint64_t digest = 0;
    std::string bytes;
    for (std::uint64_t position = 0; position < size_bytes; position += bytes.size()) {
      if (stop.stop_requested()) return fail(ErrorCode::kClosed, "the upload was stopped");
      if (position > 0 && position % kPutBytesBetweenFlushes == 0) SLUICE_TRY(file->sync());
      bytes.resize(std::min(kPutStepBytes, size_bytes - position));
      SLUICE_TRY(source(position, bytes));
      digest = io::checksum(bytes, digest);
      SLUICE_TRY(file->write(position, bytes));
    }
    SLUICE_TRY(file->sync());
    return digest;
  }

  // From the device, where that can be asked for.
  Result<std::uint64_t> read_digest(const std::string& path, std::uint64_t size_bytes) const {
    const auto file = SLUICE_TRY(disk_.open(path, io::Access::kRead, io::Caching::kDirect));
    FileWindow window(*file, size_bytes);
    std::uint64_t digest = 0;
    for (std::uint64_t position = 0; position < size_bytes; position += kPutStepBytes) {
      digest = io::checksum(SLUICE_TRY(window.view(position, kPutStepBytes)), digest);
    }
    return digest;
  }

  Result<std::vector<std::string>> find_files(std::string_view prefix) const {
    std::vector<std::string> keys;
    const std::string folder(prefix.substr(0, prefix.rfind('/') + 1));
    auto names = disk_.list(std::filesystem::path(root_.file(folder)).parent_path());
    if (!names && (names.error().number == ENOENT || names.error().number == ENOTDIR)) return keys;
    for (const std::string& name : SLUICE_TRY(std::move(names))) {
      const std::string key = folder + name;
      if (!key.starts_with(prefix)) continue;
      if (name.contains('.')) {
        keys.push_back(key);
      } else {
        std::ranges::move(SLUICE_TRY(find_files(key + '/')), std::back_inserter(keys));
      }
    }
    return keys;
  }

  io::Runtime& runtime_;
  io::Disk& disk_;
  const Layout root_;
};

}  // namespace

std::optional<std::string> directory_of_archive(std::string_view url) {
  constexpr std::string_view kScheme = "file://";
  if (!url.starts_with(kScheme)) return std::nullopt;
  return std::string(url.substr(kScheme.size()));
}

std::shared_ptr<ObjectStore> make_directory_store(io::Runtime& runtime, Layout root) {
  return std::make_shared<DirectoryStore>(runtime, std::move(root));
}

}  // namespace sluice::engine
