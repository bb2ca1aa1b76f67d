#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::test {

// A new directory under TMPDIR, removed with all it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

// The files at any depth below `directory` whose names end like this, sorted.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& directory,
                                            std::string_view suffix = {});

// Copies the files of an open stream as they stood at one moment, which is what a kill would leave.
// Its writer may be at work in the background, but takes no appends meanwhile.
void copy_as_if_killed(const std::filesystem::path& stream, const std::filesystem::path& to);

}  // namespace sluice::test
