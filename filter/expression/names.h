#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "filter/expression/program.h"

namespace sluice::filter::sql {

// Decides which header and which body field a dotted path, written as `spelling`, stands for.
Name bind_name(const std::vector<std::string>& path, std::string_view spelling);

}  // namespace sluice::filter::sql
