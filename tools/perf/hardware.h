#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "perf/report.h"
#include "sluice/engine.h"

namespace sluice::cli::perf {

// The machine, the drive under `directory`, and what the engine chose. What the system does not
// tell is null.
Section describe_hardware(const std::filesystem::path& directory, const EngineInfo& engine);
// The settings of the host that docs/guides/profiling.md advises against.
std::vector<std::string> advice_on_host(const std::filesystem::path& directory);
// The directory in sysfs of the whole drive under `directory`, or one that does not exist.
std::filesystem::path drive_under(const std::filesystem::path& directory);
// The command line and the time.
Section describe_run();

}  // namespace sluice::cli::perf
