#pragma once

#include <filesystem>
#include <system_error>

namespace sluice::io {

// Takes from `directory` the permissions of its group and of others that `model` does not give.
[[nodiscard]] inline std::error_code make_as_private(const std::filesystem::path& directory,
                                                     const std::filesystem::path& model) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::perms withheld =
      ~fs::status(model, error).permissions() & (fs::perms::group_all | fs::perms::others_all);
  if (error) return error;
  const fs::perms excess = fs::status(directory, error).permissions() & withheld;
  if (!error && excess != fs::perms::none) {
    fs::permissions(directory, excess, fs::perm_options::remove, error);
  }
  return error;
}

}  // namespace sluice::io
