#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/outcome.h"

namespace sluice::cli {

struct TrimOptions {
  std::string stream;
  std::optional<std::uint64_t> before_offset;
  std::optional<std::uint32_t> partition;
};

[[nodiscard]] Outcome<> run(const TrimOptions& options);

}  // namespace sluice::cli
