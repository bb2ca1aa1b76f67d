// Latency against throughput, up to where the engine no longer keeps up.
#pragma once

#include <cstdint>
#include <functional>

#include "perf/load.h"

namespace sluice::cli::perf {

// Appends to a new stream at so many records a second.
using RunStep = std::function<Outcome<LoadResult>(std::uint64_t rate)>;

// Raises the rate in steps to a little above `top_rate`, and stops after the first that is too
// much. A request to stop ends it with the steps so far.
[[nodiscard]] Outcome<Section> sweep(double top_rate, const RunStep& run_step);

}  // namespace sluice::cli::perf
