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

}  // namespace sluice::test
