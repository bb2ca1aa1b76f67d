// From the flags as they were typed to what each phase does.
#pragma once

#include <cstdint>
#include <optional>

#include "perf/load.h"
#include "perf/perf.h"
#include "perf/workload.h"
#include "sluice/engine.h"

namespace sluice::cli::perf {

// Refuses values that are out of range, and flags that contradict each other.
[[nodiscard]] Outcome<> check_options(const PerfOptions& options);
// Refuses flags that describe another stream than the kept one that is to be read.
[[nodiscard]] Outcome<> check_describes(const PerfOptions& options, const Workload& workload,
                                        const StreamConfig& config);

bool runs_phase(const PerfOptions& options, PerfPhase phase);

[[nodiscard]] Outcome<EngineOptions> engine_options(const PerfOptions& options);
[[nodiscard]] Outcome<StreamConfig> stream_config(const PerfOptions& options);
Workload new_workload(const PerfOptions& options);

// `free_bytes` bounds a run whose size the flags leave open.
LoadPlan append_plan(const PerfOptions& options, std::uint64_t free_bytes);
// Stays well below the `appended_per_second` of the append phase, if there was one.
LoadPlan live_plan(const PerfOptions& options, std::optional<double> appended_per_second);

// One step of a sweep, or without a rate, the run that finds its top.
LoadPlan sweep_plan(const PerfOptions& options, std::optional<std::uint64_t> rate,
                    std::uint64_t free_bytes);

// How many tags the filter asks for.
std::uint64_t filter_values(const PerfOptions& options, std::uint64_t cardinality);

}  // namespace sluice::cli::perf
