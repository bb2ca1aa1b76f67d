#include "cli/syntax.h"

#include "sluice/limits.h"

namespace sluice::cli {

std::optional<std::uint32_t> parse_partition(std::string_view text) {
  const auto number = parse_count(text);
  if (!number || *number > limits::kMaxPartitions) return std::nullopt;
  return static_cast<std::uint32_t>(*number);
}

std::optional<std::vector<std::string>> parse_name_list(std::string_view text) {
  std::vector<std::string> names;
  for (std::size_t begin = 0; begin <= text.size();) {
    std::string_view name = text.substr(begin, text.find(',', begin) - begin);
    begin += name.size() + 1;
    name = name.substr(0, name.find_last_not_of(' ') + 1);
    if (name.empty()) return std::nullopt;
    names.emplace_back(name.substr(name.find_first_not_of(' ')));
  }
  return names;
}

std::optional<From> parse_from(std::string_view text) {
  if (const auto offset = parse_count(text)) return From::offset(*offset);
  return choose<From>(text,
                      {{"first", From::first()}, {"last", From::last()}, {"next", From::next()}});
}

}  // namespace sluice::cli
