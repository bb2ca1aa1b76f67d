#pragma once

#include "cli/command.h"
#include "common/outcome.h"

namespace sluice::cli {

// Parses the arguments, and runs the command that they name, or prints the help or the version.
[[nodiscard]] Outcome<> parse_and_run(const Program& program, int argument_count,
                                      const char* const* arguments);

}  // namespace sluice::cli
