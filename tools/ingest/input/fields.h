#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingest/input/time_parser.h"

namespace sluice::cli {

// The fields of a JSON record that become its tags, key, time and headers, as dotted paths.
struct Fields {
  std::vector<std::string> tags;
  std::optional<std::string> key;
  std::optional<std::string> time;
  TimeRules time_rules;
  std::vector<std::string> headers;

  bool empty() const { return tags.empty() && !key && !time && headers.empty(); }
  friend bool operator==(const Fields&, const Fields&) = default;
};

}  // namespace sluice::cli
