#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct UserChange {
  std::string file;
  std::string name;
  bool remove = false;
};

[[nodiscard]] Outcome<> run(const UserChange& options);

}  // namespace sluice::cli
