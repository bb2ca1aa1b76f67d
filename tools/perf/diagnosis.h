// Measures the drive alone after a phase, and adds that and a verdict to the phase's section.
#pragma once

#include <filesystem>

#include "perf/load.h"

namespace sluice::cli::perf {

// `file` is for the drive's writes.
[[nodiscard]] Outcome<> diagnose_load(LoadResult& result, const LoadPlan& plan,
                                      const Workload& workload, Durability durability,
                                      const std::filesystem::path& file);

[[nodiscard]] Outcome<> diagnose_passes(std::span<ReadPass> passes, const FilledStream& stream);
[[nodiscard]] Outcome<> diagnose_seeks(Section& seeks, const FilledStream& stream);

}  // namespace sluice::cli::perf
