#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.h"

namespace sluice::cli::perf {

inline std::string json_number(double value) {
  return std::isfinite(value) ? fmt::format("{:.7g}", value) : "null";
}

// Its keys need no escaping.
class JsonObject {
 public:
  void add(std::string_view key, std::string_view json) {
    members_.push_back(fmt::format("\"{}\":{}", key, json));
  }
  void add(std::string_view key, double number) { add(key, json_number(number)); }
  std::string text() const { return fmt::format("{{{}}}", join(members_, ",")); }

 private:
  std::vector<std::string> members_;
};

}  // namespace sluice::cli::perf
