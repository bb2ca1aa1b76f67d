#include "tests/support/scratch.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <stdexcept>
#include <utility>

namespace sluice::test {

namespace fs = std::filesystem;

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "sluice-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string read_file(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), std::ssize(bytes))) {
    throw std::runtime_error("cannot read " + path.string());
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush()) {
    throw std::runtime_error("cannot write " + path.string());
  }
}

std::vector<fs::path> files_in(const fs::path& directory, std::string_view suffix) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file() && entry.path().native().ends_with(suffix)) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

namespace {

using Snapshot = std::map<fs::path, std::string>;

// Empty if a file went or shrank while it was being read.
std::optional<Snapshot> try_snapshot(const fs::path& directory) try {
  Snapshot snapshot;
  for (const fs::path& file : files_in(directory)) {
    snapshot[file.lexically_relative(directory)] = read_file(file);
  }
  return snapshot;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace

// Files that are the same in two passes were all there together between them.
void copy_as_if_killed(const fs::path& stream, const fs::path& to) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  std::optional<Snapshot> before;
  std::optional<Snapshot> after;
  while (!after || after != before) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error(stream.string() + " cannot be read, or does not come to rest");
    }
    before = std::exchange(after, try_snapshot(stream));
  }
  for (const auto& [name, bytes] : *after) {
    fs::create_directories((to / name).parent_path());
    write_file(to / name, bytes);
  }
}

}  // namespace sluice::test
