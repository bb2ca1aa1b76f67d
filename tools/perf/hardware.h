#pragma once

#include <filesystem>

#include "perf/report.h"
#include "sluice/engine.h"

namespace sluice::cli::perf {

// The machine, the drive under `directory`, and what the engine chose. What the system does not
// tell is null.
Section describe_hardware(const std::filesystem::path& directory, const EngineInfo& engine);

}  // namespace sluice::cli::perf
