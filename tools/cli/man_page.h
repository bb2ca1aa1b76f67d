#pragma once

#include <string>
#include <string_view>

#include "cli/command.h"

namespace sluice::cli {

// sluice(1), in roff.
std::string man_page(const Program& program, std::string_view version);

}  // namespace sluice::cli
