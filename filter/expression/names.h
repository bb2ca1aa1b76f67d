#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "filter/expression/program.h"

namespace sluice::filter::sql {

// Decides which header and which body field a dotted path, written as `spelling`, stands for.
Name bind_name(const std::vector<std::string>& path, std::string_view spelling);

// At least as many as the objects and arrays that it can go through.
std::size_t count_path_parts(std::string_view path);

}  // namespace sluice::filter::sql
