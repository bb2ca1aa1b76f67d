#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/filter_options.h"
#include "common/outcome.h"
#include "sluice/reader.h"

namespace sluice::cli {

struct CopyRequest {
  std::string source;
  std::string destination;
  std::optional<From> from;
  FilterOptions filter;
  std::vector<std::uint32_t> partitions;
  std::optional<std::string> key;
  std::string name = "copy";
  bool follow = false;
  bool skip_damaged = false;
  bool stats = false;
  bool json = false;
};

[[nodiscard]] Outcome<> run(const CopyRequest& options);

}  // namespace sluice::cli
