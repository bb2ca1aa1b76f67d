#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace sluice::io {

// Takes from `directory` the permissions of its group and of others that would let them see more
// than they do of `model`. That may have another group, or lie in a directory that is closed.
[[nodiscard]] inline std::error_code make_as_private(const std::filesystem::path& directory,
                                                     const std::filesystem::path& model) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path place = fs::canonical(directory, error);
  if (error) return error;
  const fs::path model_place = fs::canonical(model, error);
  if (error) return error;
  struct stat own{};
  if (::stat(place.c_str(), &own) != 0) return {errno, std::generic_category()};

  mode_t allowed = S_IRWXG | S_IRWXO;
  for (fs::path step = model_place;
       step == model_place || std::ranges::mismatch(step, place).in1 != step.end();
       step = step.parent_path()) {
    struct stat status{};
    if (::stat(step.c_str(), &status) != 0) return {errno, std::generic_category()};
    const mode_t others = status.st_mode & S_IRWXO;
    const mode_t group = status.st_gid == own.st_gid ? status.st_mode & S_IRWXG : others << 3;
    if (step == model_place) allowed &= group | others;
    if ((group & S_IXGRP) == 0) allowed &= ~mode_t{S_IRWXG};
    if ((others & S_IXOTH) == 0) allowed &= ~mode_t{S_IRWXO};
    if (step == step.root_path()) break;
  }
  if (const mode_t excess = own.st_mode & (S_IRWXG | S_IRWXO) & ~allowed; excess != 0) {
    fs::permissions(place, static_cast<fs::perms>(excess), fs::perm_options::remove, error);
  }
  return error;
}

}  // namespace sluice::io
