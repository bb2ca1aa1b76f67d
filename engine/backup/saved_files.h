// Saving the small files that other processes write in place.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "engine/base/fields.h"
#include "engine/directory/layout.h"
#include "io/disk.h"

namespace sluice::engine {

struct SavedFile {
  bool leaves_its_directory() const { return name.contains('/'); }

  std::string name;
  std::string bytes;
};

template <>
struct Fields<SavedFile> {
  static auto of(auto& each) { return std::tie(each.name, each.bytes); }
};

Result<std::vector<std::string>> list_if_present(io::Disk& disk, const std::string& directory);

// Empty if there is no such file. One that is written in place is read until it holds still. If it
// never does, each slot still has two copies.
Result<std::string> read_whole(io::Disk& disk, const std::string& path);

// By name.
Result<std::vector<SavedFile>> read_position_files(io::Disk& disk, const Layout& stream);

}  // namespace sluice::engine
