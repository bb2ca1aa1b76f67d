// What the commands that store positions share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "cli/filter_options.h"
#include "common/outcome.h"
#include "sluice/consumer.h"

namespace sluice::cli {

// Whether the value of --since or --until is a duration ago, and so moves with the clock.
bool is_relative(const std::optional<std::string>& time);

UntilMoves until_moves(const FilterOptions& filter);

// Refuses a position that would skip records before they are written. No partitions means all.
[[nodiscard]] Outcome<> check_not_past_the_end(const Stream& stream, From from,
                                               std::span<const std::uint32_t> partitions);

}  // namespace sluice::cli
