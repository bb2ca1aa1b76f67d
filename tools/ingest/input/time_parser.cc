#include "ingest/input/time_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <utility>

#include "common/text.h"
#include "ingest/input/calendar_time.h"

namespace sluice::cli {
namespace {

namespace chrono = std::chrono;
using Wide = __int128_t;

constexpr std::array<std::string_view, 4> kUnitNames{"s", "ms", "us", "ns"};
constexpr std::string_view kDigits = "0123456789";
constexpr Time kEarliest = chrono::sys_days(chrono::year(1678) / 1 / 1);
constexpr Time kEnd = chrono::sys_days(chrono::year(2262) / 1 / 1);

std::unexpected<std::string> refuse(std::string_view text, std::string_view cause) {
  return std::unexpected(fmt::format("{} {}", excerpt(text), cause));
}

std::optional<Time> time_in_range(Wide epoch_ns) {
  if (epoch_ns < kEarliest.time_since_epoch().count() ||
      epoch_ns >= kEnd.time_since_epoch().count()) {
    return std::nullopt;
  }
  return Time(chrono::nanoseconds(static_cast<std::int64_t>(epoch_ns)));
}

std::unexpected<std::string> refuse_epoch(std::string_view text, TimeUnit unit) {
  return refuse(text, fmt::format("as an epoch number in {} is outside the years 1678 to 2261; "
                                  "--time-unit or --time-format can say what it is",
                                  to_string(unit)));
}

// Of a number with this many digits before its point: below 1e11, 1e14, 1e17, or above.
TimeUnit unit_by_size(std::int64_t whole_digits) {
  if (whole_digits <= 11) return TimeUnit::kSeconds;
  if (whole_digits <= 14) return TimeUnit::kMilliseconds;
  return whole_digits <= 17 ? TimeUnit::kMicroseconds : TimeUnit::kNanoseconds;
}

// A number kept as its digits, since a double cannot hold a time to the nanosecond.
struct Decimal {
  bool negative = false;
  std::string_view whole;
  std::string_view fraction;
  std::int64_t exponent = 0;

  std::int64_t size() const { return std::ssize(whole) + std::ssize(fraction); }
  int digit(std::int64_t index) const {
    if (index >= size()) return 0;
    return (index < std::ssize(whole) ? whole[index] : fraction[index - whole.size()]) - '0';
  }
};

std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

// Returns whether it was a minus.
bool take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::optional<Decimal> scan_decimal(std::string_view text) {
  Decimal number;
  number.negative = take_sign(text);
  number.whole = take_digits(text);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    number.fraction = take_digits(text);
  }
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    const bool negative = take_sign(text);
    const std::string_view digits = take_digits(text);
    std::int32_t size = 0;
    if (std::from_chars(digits.begin(), digits.end(), size).ec != std::errc()) return std::nullopt;
    number.exponent = negative ? -size : size;
  }
  if (number.whole.empty() || !text.empty()) return std::nullopt;
  return number;
}

ParsedTime from_epoch(std::string_view text, const Decimal& number, std::optional<TimeUnit> given) {
  std::int64_t first = 0;
  while (first < number.size() && number.digit(first) == 0) ++first;
  if (first == number.size()) return Time();
  const std::int64_t whole_digits = std::ssize(number.whole) - first + number.exponent;
  const TimeUnit unit = given.value_or(unit_by_size(whole_digits));
  const std::int64_t ns_digits = whole_digits + 9 - 3 * std::int64_t{std::to_underlying(unit)};
  if (ns_digits > 19) return refuse_epoch(text, unit);
  std::uint64_t size_ns = 0;
  for (std::int64_t i = 0; i < ns_digits; ++i) size_ns = size_ns * 10 + number.digit(first + i);
  if (const auto time = time_in_range(number.negative ? -Wide{size_ns} : Wide{size_ns})) {
    return *time;
  }
  return refuse_epoch(text, unit);
}

chrono::year_month_day date_of(const CalendarTime& time) {
  return chrono::year(time.year) / time.month / time.day;
}

// A leap second, and 24:00, stand for the moment that follows them.
bool exists(const CalendarTime& time) {
  const bool end_of_day =
      time.hour == 24 && time.minute == 0 && time.second == 0 && time.nanosecond == 0;
  return date_of(time).ok() && (time.hour < 24 || end_of_day) && time.minute < 60 &&
         time.second <= 60;
}

ParsedTime from_calendar(std::string_view text, const CalendarTime& time) {
  if (time.zone_unknown) {
    return refuse(text,
                  "has a zone name with no one meaning; add its offset, as in 08:30 +05:30 IST");
  }
  if (!exists(time)) return refuse(text, "is a date or a time of day that does not exist");
  const chrono::sys_seconds whole = chrono::sys_days(date_of(time)) + chrono::hours(time.hour) +
                                    chrono::minutes(time.minute - time.utc_offset_minutes) +
                                    chrono::seconds(time.second);
  const Wide epoch_ns = Wide{whole.time_since_epoch().count()} * 1'000'000'000 + time.nanosecond;
  if (const auto in_range = time_in_range(epoch_ns)) return *in_range;
  return refuse(text, "is outside the years 1678 to 2261");
}

// The pattern for what follows a date, as near as its punctuation tells.
std::string clock_pattern(std::string_view rest) {
  const auto colons = std::ranges::count(rest.substr(0, rest.find_first_of("+-")), ':');
  if (colons == 0) return {};
  const bool twelve_hour = rest.ends_with('M') || rest.ends_with('m');
  return fmt::format("{}{}:%M{}{}", rest.substr(0, rest.find_first_of(kDigits)),
                     twelve_hour ? "%I" : "%H", colons > 1 ? ":%S" : "", twelve_hour ? " %p" : "");
}

// 25/12/2001 is refused like 03/04/2001: a file is read by one rule, not by one for each line.
std::optional<std::string> explain_ambiguous_date(std::string_view text) {
  const std::size_t first_digits = take_digits(text).size();
  if (first_digits < 1 || first_digits > 2 || text.find_first_of("/.-") != 0) return std::nullopt;
  const char separator = text.front();
  text.remove_prefix(1);
  if (take_digits(text).empty() || !text.starts_with(separator)) return std::nullopt;
  text.remove_prefix(1);
  const std::string_view year = take_digits(text).size() > 2 ? "%Y" : "%y";
  return fmt::format(
      "is ambiguous: give --time-format '%d{0}%m{0}{1}{2}' if the day comes first, or "
      "--time-format '%m{0}%d{0}{1}{2}' if the month does",
      separator, year, clock_pattern(text));
}

bool is_of_our_age(const CalendarTime& time) {
  return exists(time) && time.year >= 1900 && time.year < 2200;
}

// The pattern by which a number is also a date of our age, if it is one.
std::optional<std::string_view> compact_date_pattern(std::string_view digits) {
  struct Form {
    std::size_t digits;
    std::string_view pattern;
  };
  constexpr auto kForms = std::to_array<Form>({{4, "%Y"},
                                               {6, "%Y%m"},
                                               {6, "%y%m%d"},
                                               {7, "%Y%j"},
                                               {8, "%Y%m%d"},
                                               {8, "%d%m%Y"},
                                               {8, "%m%d%Y"},
                                               {10, "%Y%m%d%H"},
                                               {12, "%Y%m%d%H%M"},
                                               {14, "%Y%m%d%H%M%S"}});
  // Today's epoch numbers are the usual case, and leave here.
  if (digits.size() > 8 && (digits < "19" || digits >= "22")) return std::nullopt;
  for (const Form& form : kForms) {
    if (form.digits != digits.size()) continue;
    const auto date = scan_calendar_time(digits, std::string(form.pattern));
    if (date && is_of_our_age(*date)) return form.pattern;
  }
  return std::nullopt;
}

// A number with no unit given is an epoch number only if it cannot be a date.
ParsedTime from_number(std::string_view text, const Decimal& number, std::optional<TimeUnit> unit) {
  if (unit || number.negative || number.exponent != 0) return from_epoch(text, number, unit);
  // The days from 1970 to 2100, as spreadsheets count them.
  if (number.whole.size() == 5 && number.whole >= "25569" && number.whole <= "73050") {
    return refuse(text,
                  "is ambiguous: if it is a spreadsheet's date, export it as text (which "
                  "--time-format can describe), and if it is an epoch number, give --time-unit");
  }
  const bool is_whole = number.fraction.find_first_not_of('0') == std::string_view::npos;
  if (const auto pattern = is_whole ? compact_date_pattern(number.whole) : std::nullopt) {
    return refuse(text, fmt::format("is ambiguous: give --time-format '{}' if it is a date, or "
                                    "--time-unit if it is an epoch number",
                                    *pattern));
  }
  return from_epoch(text, number, unit);
}

// Data frames write 20261107 as 20261107.0 as soon as its column has a gap.
std::string_view without_zero_fraction(std::string_view number) {
  const std::size_t last = number.find_last_not_of('0');
  return last < number.size() && number[last] == '.' ? number.substr(0, last) : number;
}

// The number in /Date(1794040200000)/, as .NET writes a time. An offset after it changes nothing.
std::optional<Decimal> scan_dot_net_date(std::string_view text) {
  constexpr std::string_view kOpening = "/Date(";
  if (!text.starts_with(kOpening)) return std::nullopt;
  text.remove_prefix(kOpening.size());
  const Decimal milliseconds{.negative = take_sign(text), .whole = take_digits(text)};
  if (text.starts_with('+') || text.starts_with('-')) {
    take_sign(text);
    if (take_digits(text).size() != 4) return std::nullopt;
  }
  if (milliseconds.whole.empty() || text != ")/") return std::nullopt;
  return milliseconds;
}

std::string_view trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::unexpected<std::string> refuse_mismatch(std::string_view text, const TimeRules& rules) {
  return refuse(text, fmt::format("does not match --time-format '{}'", rules.format));
}

// Empty unless the text would be a time with a year in front.
std::optional<ParsedTime> in_given_year(std::string_view text, const TimeRules& rules) {
  const auto in_year = [&](int year) {
    return scan_calendar_time(fmt::format("{} {}", year, text),
                              "%Y " + (rules.format.empty() ? "%b %d %T" : rules.format));
  };
  constexpr int kLeapYear = 2000;
  std::optional<CalendarTime> time = in_year(kLeapYear);
  if (!time || rules.format.contains("%Y") || rules.format.contains("%y")) return std::nullopt;
  if (!rules.year) return refuse(text, "has no year: give --time-year YEAR, or --time-year recent");
  time->year = *rules.year;
  if (rules.year == TimeRules::kRecentYear) {
    // A day's allowance, since its zone may be ahead.
    const chrono::year_month_day latest(chrono::floor<chrono::days>(chrono::system_clock::now()) +
                                        chrono::days(1));
    time->year = static_cast<int>(latest.year());
    if (date_of(*time) > latest) --time->year;
  }
  return from_calendar(text, *time);
}

}  // namespace

std::string_view to_string(TimeUnit unit) { return kUnitNames[std::to_underlying(unit)]; }

std::optional<TimeUnit> parse_time_unit(std::string_view name) {
  const auto* found = std::ranges::find(kUnitNames, name);
  if (found == kUnitNames.end()) return std::nullopt;
  return static_cast<TimeUnit>(found - kUnitNames.begin());
}

// The date library gets no field width and no zone: with either, it can overflow. A zone at the end
// of a time is read whether or not the pattern asks for it.
std::optional<std::string> parse_time_format(std::string_view pattern) {
  constexpr std::string_view kConversions = "aAbBdeDFHIjmMpRSTyY%";
  if (!pattern.contains('%') || pattern.size() > kMaxTimeTextBytes) return std::nullopt;
  if (pattern.ends_with("%z") || pattern.ends_with("%Z")) {
    pattern = trim(pattern.substr(0, pattern.size() - 2));
  }
  std::string format;
  while (!pattern.empty()) {
    std::size_t size = 1;
    if (pattern.starts_with('%')) {
      if (pattern.size() < 2 || !kConversions.contains(pattern[1])) return std::nullopt;
      size = 2;
    }
    format += pattern.substr(0, size);
    pattern.remove_prefix(size);
    // Python's way to ask for a fraction, which %S takes unasked.
    if (format.ends_with("%S") && pattern.starts_with(".%f")) pattern.remove_prefix(3);
  }
  if (format.empty()) return std::nullopt;
  return format;
}

ParsedTime parse_time(std::string_view text, const TimeRules& rules) {
  text = trim(text);
  if (text.size() > kMaxTimeTextBytes) return refuse(text, "is too long to be a time");
  const std::optional<Decimal> number = scan_decimal(text);
  if (!rules.format.empty()) {
    const auto time = scan_calendar_time(number ? without_zero_fraction(text) : text, rules.format);
    // With a unit too, 1794040200 is not an hour in 1794.
    if (time && (!number || !rules.unit || is_of_our_age(*time))) return from_calendar(text, *time);
    if (number && !rules.unit) return refuse_mismatch(text, rules);
  }
  if (number) return from_number(text, *number, rules.unit);
  if (const auto time = scan_calendar_time(text)) return from_calendar(text, *time);
  if (const auto milliseconds = scan_dot_net_date(text)) {
    return from_epoch(text, *milliseconds, TimeUnit::kMilliseconds);
  }
  if (auto time = in_given_year(text, rules)) return *std::move(time);
  if (!rules.format.empty()) return refuse_mismatch(text, rules);
  if (const auto explanation = explain_ambiguous_date(text)) return refuse(text, *explanation);
  return refuse(text,
                "is not a time: write it like 2026-11-07T08:30:00Z or as an epoch number, or "
                "describe it with --time-format");
}

ParsedTime parse_time_number(std::int64_t number, const TimeRules& rules) {
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  return parse_time(std::string_view(digits.data(), end), rules);
}

bool is_iso_8601_time(std::string_view text) {
  const auto time = scan_calendar_time(text);
  return time && time->iso_8601 && !time->zone_unknown && exists(*time);
}

}  // namespace sluice::cli
