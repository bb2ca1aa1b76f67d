#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/config_changes.h"
#include "common/outcome.h"

namespace sluice::cli {

struct CreateOptions {
  std::string stream;
  std::optional<std::uint32_t> partitions;
  std::vector<std::string> binding_keys;
  bool compact = false;
  ConfigChanges config;
};

[[nodiscard]] Outcome<> run(const CreateOptions& options);

}  // namespace sluice::cli
