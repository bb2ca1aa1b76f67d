#include "cli/syntax.h"

#include "sluice/limits.h"

namespace sluice::cli {

std::optional<std::uint32_t> parse_partition(std::string_view text) {
  const auto number = parse_count(text);
  if (!number || *number > limits::kMaxPartitions) return std::nullopt;
  return static_cast<std::uint32_t>(*number);
}

std::optional<From> parse_from(std::string_view text) {
  if (const auto offset = parse_count(text)) return From::offset(*offset);
  return choose<From>(text,
                      {{"first", From::first()}, {"last", From::last()}, {"next", From::next()}});
}

}  // namespace sluice::cli
