#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct DeleteOptions {
  std::string stream;
};

[[nodiscard]] Outcome<> run(const DeleteOptions& options);

}  // namespace sluice::cli
