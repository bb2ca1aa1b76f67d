#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "input/time_parser.h"
#include "sluice/reader.h"

namespace sluice::cli {

// The flags that choose records, as they were typed.
struct FilterOptions {
  std::optional<std::string> since;
  std::optional<std::string> until;
  TimeRules time_rules;
  std::vector<std::string> tags;
  bool all_tags = false;
  bool untagged = false;
};

[[nodiscard]] Outcome<Filter> make_filter(const FilterOptions& options);

}  // namespace sluice::cli
