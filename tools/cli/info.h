#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct InfoOptions {
  std::string stream;
  bool json = false;
};

[[nodiscard]] Outcome<> run(const InfoOptions& options);

}  // namespace sluice::cli
