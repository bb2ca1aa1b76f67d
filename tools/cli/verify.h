#pragma once

#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct VerifyOptions {
  std::string stream;
};

[[nodiscard]] Outcome<> run(const VerifyOptions& options);

}  // namespace sluice::cli
