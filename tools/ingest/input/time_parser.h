// Reads times as people and programs write them. Neither the local time zone nor the locale has
// any effect: a time that names no zone is UTC.
#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/record.h"

namespace sluice::cli {

enum class TimeUnit { kSeconds, kMilliseconds, kMicroseconds, kNanoseconds };

// "s", "ms", "us" or "ns".
std::string_view to_string(TimeUnit unit);
std::optional<TimeUnit> parse_time_unit(std::string_view name);

// Checks a strptime-style pattern, such as %d/%m/%Y, and returns it in the form that TimeRules
// takes.
std::optional<std::string> parse_time_format(std::string_view pattern);

struct TimeRules {
  // Of epoch numbers. Without one, their size decides.
  std::optional<TimeUnit> unit;
  // From parse_time_format. It is tried before the built-in forms.
  std::string format;
  // For a time that has none, as in syslog. A stream does not remember it.
  static constexpr int kRecentYear = 0;  // The latest that does not put the time in the future.
  std::optional<int> year;

  // Of what a stream remembers.
  bool empty() const { return !unit && format.empty(); }
  friend bool operator==(const TimeRules&, const TimeRules&) = default;
};

// The error quotes the value, and gives the cause and the way out.
using ParsedTime = std::expected<Time, std::string>;

inline constexpr std::size_t kMaxTimeTextBytes = 128;

// Any form, an epoch number included.
ParsedTime parse_time(std::string_view text, const TimeRules& rules = {});

// As its digits would be read.
ParsedTime parse_time_number(std::int64_t number, const TimeRules& rules);

// Whether `text` is an ISO 8601 date with a time of day. A space may stand for the T.
bool is_iso_8601_time(std::string_view text);

}  // namespace sluice::cli
