#pragma once

#include <string>

namespace sluice::bench {

// Adds the validate_json benchmarks, on a file of JSON Lines. Throws if it cannot be read.
void register_json_benchmarks(const std::string& path);

}  // namespace sluice::bench
