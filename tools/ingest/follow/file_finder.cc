#include "ingest/follow/file_finder.h"

#include <fnmatch.h>
#include <glob.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

namespace sluice::cli {
namespace {

std::optional<FileState> state_from(const struct stat& status) {
  namespace chrono = std::chrono;
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return FileState{
      .identity = {status.st_dev, status.st_ino},
      .size_bytes = static_cast<std::uint64_t>(status.st_size),
      .modified = chrono::system_clock::time_point(chrono::seconds(status.st_mtim.tv_sec) +
                                                   chrono::nanoseconds(status.st_mtim.tv_nsec))};
}

void add_matches(const std::string& pattern, std::vector<FoundFile>& files) {
  glob_t matches{};
  const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&matches, ::globfree);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only with GLOB_TILDE, or a change to the environment.
  ::glob(pattern.c_str(), 0, nullptr, &matches);
  for (const char* path : std::span(matches.gl_pathv, matches.gl_pathc)) {
    if (const auto state = FileState::of(path)) files.push_back({path, *state});
  }
}

Outcome<std::vector<FoundFile>> within_limit(std::vector<FoundFile> files) {
  if (files.size() <= kMaxFoundFiles) return files;
  return fail("{} files match, above the limit of {}; move old ones away, or narrow the pattern",
              files.size(), kMaxFoundFiles);
}

bool has_unread_compression(std::string_view path) {
  return path.ends_with(".xz") || path.ends_with(".bz2") || path.ends_with(".lz4");
}

bool is_rotated_from(const std::string& pattern, std::string path) {
  const auto fits = [&](const std::string& name) {
    return ::fnmatch(pattern.c_str(), name.c_str(), FNM_PATHNAME) == 0;
  };
  if (path.ends_with(".gz") || path.ends_with(".zst") || has_unread_compression(path)) {
    path.resize(path.rfind('.'));
    if (FileState::of(path)) return false;  // It is still being written.
  }
  for (; !fits(path); path.pop_back()) {
    if (path.empty() || !std::string_view("0123456789T._-").contains(path.back())) return false;
  }
  return true;
}

}  // namespace

std::optional<FileState> FileState::of(int descriptor) {
  struct stat status = {};
  return ::fstat(descriptor, &status) == 0 ? state_from(status) : std::nullopt;
}

std::optional<FileState> FileState::of(const std::string& path) {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 ? state_from(status) : std::nullopt;
}

Outcome<std::vector<FoundFile>> find_files(std::span<const std::string> patterns) {
  std::vector<FoundFile> files;
  for (const std::string& pattern : patterns) {
    if (const auto state = FileState::of(pattern)) {
      files.push_back({pattern, *state});
    } else {
      add_matches(pattern, files);
    }
  }
  return within_limit(std::move(files));
}

Outcome<std::vector<FoundFile>> find_rotated_files(std::span<const std::string> patterns) {
  static const RE2 wildcard(R"([*?\[\\])", RE2::Latin1);
  std::vector<FoundFile> files;
  for (std::string pattern : patterns) {
    if (FileState::of(pattern)) RE2::GlobalReplace(&pattern, wildcard, R"(\\\0)");
    std::vector<FoundFile> similar;
    for (const char* ending : {"[._-][0-9]*", ".gz", ".zst"})
      add_matches(pattern + ending, similar);
    // In reverse, since of two with one time the higher number is the older.
    std::ranges::reverse(similar);
    std::ranges::copy_if(similar, std::back_inserter(files), [&](const FoundFile& file) {
      return is_rotated_from(pattern, file.path);
    });
  }
  for (FoundFile& file : files) file.is_unreadable = has_unread_compression(file.path);
  return within_limit(std::move(files));
}

}  // namespace sluice::cli
