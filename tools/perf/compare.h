#pragma once

#include <string>

#include "common/outcome.h"
#include "perf/report.h"

namespace sluice::cli::perf {

// Sets two files from `sluice perf --json` side by side.
[[nodiscard]] Outcome<Report> compare(const std::string& first_path,
                                      const std::string& second_path);

}  // namespace sluice::cli::perf
