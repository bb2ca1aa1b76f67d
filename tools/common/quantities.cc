#include "common/quantities.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <limits>
#include <span>

namespace sluice::cli {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t multiple;
};

constexpr std::uint64_t kSecondNs = 1'000'000'000;
constexpr auto kSizeUnits = std::to_array<Unit>({{"", 1},
                                                 {"b", 1},
                                                 {"kb", 1'000},
                                                 {"mb", 1'000'000},
                                                 {"gb", 1'000'000'000},
                                                 {"tb", 1'000'000'000'000},
                                                 {"kib", 1ULL << 10},
                                                 {"mib", 1ULL << 20},
                                                 {"gib", 1ULL << 30},
                                                 {"tib", 1ULL << 40}});
constexpr auto kDurationUnits = std::to_array<Unit>({{"ms", 1'000'000},
                                                     {"s", kSecondNs},
                                                     {"m", 60 * kSecondNs},
                                                     {"h", 3'600 * kSecondNs},
                                                     {"d", 86'400 * kSecondNs},
                                                     {"w", 604'800 * kSecondNs}});

std::string_view take_until(std::string_view& text, std::size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

// Takes a number and its unit off the front of `text`, and returns their product, rounded down.
std::optional<std::uint64_t> take_quantity(std::string_view& text, std::span<const Unit> units) {
  constexpr std::string_view kDigits = "0123456789";
  std::string digits(take_until(text, text.find_first_not_of(kDigits)));
  std::size_t decimals = 0;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    decimals = std::min(text.find_first_not_of(kDigits), text.size());
    digits += take_until(text, decimals);
  }
  if (text.starts_with(' ')) text.remove_prefix(1);
  const std::string_view name = take_until(text, text.find_first_of(kDigits));
  const auto unit = std::ranges::find(units, name, &Unit::name);
  const auto number = parse_count(digits);
  if (!number || unit == units.end()) return std::nullopt;
  __uint128_t product = __uint128_t{*number} * unit->multiple;
  for (; decimals > 0; --decimals) product /= 10;
  if (product > std::numeric_limits<std::uint64_t>::max()) return std::nullopt;
  return static_cast<std::uint64_t>(product);
}

}  // namespace

std::optional<std::uint64_t> parse_count(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return count;
}

std::optional<std::uint64_t> parse_size_bytes(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::string_view rest = lower;
  const auto bytes = take_quantity(rest, kSizeUnits);
  return rest.empty() ? bytes : std::nullopt;
}

// Letter case counts here: 1M could as well be a month as a minute.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  std::int64_t total_ns = 0;
  do {
    const auto part_ns = take_quantity(text, kDurationUnits);
    if (!part_ns || __builtin_add_overflow(total_ns, *part_ns, &total_ns)) return std::nullopt;
  } while (!text.empty());
  return std::chrono::nanoseconds(total_ns);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array kNames{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t power = 0;
  while (power + 1 < kNames.size() && bytes >> (10 * (power + 1)) != 0) ++power;
  const std::uint64_t unit = std::uint64_t{1} << (10 * power);
  if (bytes % unit == 0) return fmt::format("{} {}", bytes / unit, kNames[power]);
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(unit),
                     kNames[power]);
}

std::string format_duration(std::chrono::nanoseconds duration) {
  auto left_ns = static_cast<std::uint64_t>(duration.count());
  std::string text;
  // From days to seconds: 30d reads better than 4w2d.
  for (std::size_t at = kDurationUnits.size() - 2; at > 0; --at) {
    const Unit& unit = kDurationUnits[at];
    if (left_ns >= unit.multiple) text += fmt::format("{}{}", left_ns / unit.multiple, unit.name);
    left_ns %= unit.multiple;
  }
  if (left_ns > 0) text += fmt::format("{}ms", static_cast<double>(left_ns) / 1e6);
  return text.empty() ? "0s" : text;
}

}  // namespace sluice::cli
