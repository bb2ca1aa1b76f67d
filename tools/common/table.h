#pragma once

#include <string>
#include <vector>

namespace sluice::cli {

// Rows of equal length as aligned columns, with every cell made printable.
std::string format_table(std::vector<std::vector<std::string>> rows);

}  // namespace sluice::cli
