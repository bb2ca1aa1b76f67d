#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct ListOptions {
  std::string directory;
  bool json = false;
};

[[nodiscard]] Outcome<> run(const ListOptions& options);

}  // namespace sluice::cli
