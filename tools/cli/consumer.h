#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/outcome.h"
#include "ingest/input/time_parser.h"
#include "sluice/reader.h"
#include "sluice/stream.h"

namespace sluice::cli {

struct ConsumerChange {
  std::string stream;
  std::string name;
  std::optional<From> reset;
  std::optional<std::string> reset_time;
  TimeRules time_rules;
  std::vector<std::uint32_t> partitions;
  bool remove = false;
};

[[nodiscard]] Outcome<> run(const ConsumerChange& options);

[[nodiscard]] Outcome<> warn_of_positions_past_the_end(const Stream& stream,
                                                       const std::string& name);

}  // namespace sluice::cli
