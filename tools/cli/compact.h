#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct CompactOptions {
  std::string stream;
};

[[nodiscard]] Outcome<> run(const CompactOptions& options);

}  // namespace sluice::cli
