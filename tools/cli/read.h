#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/filter_options.h"
#include "cli/record_printer.h"
#include "common/outcome.h"
#include "sluice/reader.h"

namespace sluice::cli {

struct ReadOptions {
  std::string stream;
  std::optional<From> from;
  FilterOptions filter;
  std::vector<std::uint32_t> partitions;
  std::optional<std::uint64_t> limit;
  bool count = false;
  bool follow = false;
  std::optional<std::string> consumer;
  bool skip_damaged = false;
  OutputFormat format = OutputFormat::kBody;
  bool stats = false;
};

[[nodiscard]] Outcome<> run(const ReadOptions& options);

}  // namespace sluice::cli
