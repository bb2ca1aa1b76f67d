#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>

namespace sluice::server {

// Differs once a file has been changed or replaced. Take it before reading the file.
struct FileStamp {
  // All zeros for a file that cannot be looked at.
  static FileStamp of(const std::filesystem::path& file) {
    struct stat status = {};
    if (::stat(file.c_str(), &status) != 0) return {};
    return {status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }

  std::uint64_t inode = 0;
  std::int64_t size_bytes = 0;
  std::int64_t changed_seconds = 0;
  std::int64_t changed_nanoseconds = 0;
  friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

}  // namespace sluice::server
