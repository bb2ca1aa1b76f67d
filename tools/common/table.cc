#include "common/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.h"

namespace sluice::cli {

std::string format_table(std::vector<std::vector<std::string>> rows) {
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (std::vector<std::string>& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t column = 0; column + 1 < widths.size(); ++column) {
      text += fmt::format("{:{}}  ", row[column], widths[column]);
    }
    text += row.back() + '\n';
  }
  return text;
}

}  // namespace sluice::cli
