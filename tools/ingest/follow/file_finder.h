// Which files the arguments of an append stand for now.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/outcome.h"

namespace sluice::cli {

inline constexpr std::size_t kMaxFoundFiles = 10'000;

// A regular file.
struct FileState {
  using Identity = std::pair<std::uint64_t, std::uint64_t>;  // Its device and inode.

  static std::optional<FileState> of(int descriptor);
  static std::optional<FileState> of(const std::string& path);

  Identity identity;
  std::uint64_t size_bytes = 0;
  std::chrono::system_clock::time_point modified;
  friend bool operator==(const FileState&, const FileState&) = default;
};

struct FoundFile {
  std::string path;
  FileState state;
  bool is_unreadable = false;  // A rotated file whose name has a compression that is not read.
};

// The file that each names, or else those that it matches as a shell's pattern.
[[nodiscard]] Outcome<std::vector<FoundFile>> find_files(std::span<const std::string> patterns);

// Such as app.log.1, app.log.2.gz, app.log-20261107 and app.log.gz, for app.log or *.log.
[[nodiscard]] Outcome<std::vector<FoundFile>> find_rotated_files(
    std::span<const std::string> patterns);

}  // namespace sluice::cli
