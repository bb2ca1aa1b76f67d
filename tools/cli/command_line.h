#pragma once

#include "common/outcome.h"

namespace sluice::cli {

// Parses the arguments, and runs the command that they name.
[[nodiscard]] Outcome<> run_command_line(int argument_count, const char* const* arguments);

}  // namespace sluice::cli
