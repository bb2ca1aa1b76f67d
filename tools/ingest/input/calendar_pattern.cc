#include <absl/strings/str_replace.h>
#include <date/date.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <spanstream>

#include "ingest/input/calendar_time.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kCapitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kHourConversions = "HIRT";

bool has_conversion(std::string_view pattern, std::string_view letters) {
  for (std::size_t at = pattern.find('%'); at < pattern.size() - 1;
       at = pattern.find('%', at + 2)) {
    if (letters.contains(pattern[at + 1])) return true;
  }
  return false;
}

// After the hour, any word but these few counts as a zone, since an unknown zone is refused and an
// ignored one is hours off. Before it, words such as "at" and "de" are too many to list.
bool begins_with_zone(std::string_view text, bool after_hour) {
  constexpr auto kClockWords =
      std::to_array<std::string_view>({"hr", "hrs", "min", "sec", "on", "de", "del", "Uhr", "uur"});
  const std::string_view word = text.substr(0, text.find_first_not_of(kLetters));
  if (word.empty()) {
    return after_hour && text.size() > 1 && (text[0] == '+' || text[0] == '-') && text[1] >= '0' &&
           text[1] <= '9';
  }
  if (word.size() == 1) return false;
  if (after_hour) return std::ranges::find(kClockWords, word) == kClockWords.end();
  return word.size() > 2 && word.find_first_not_of(kCapitals) == std::string_view::npos;
}

// The zone or offset that a pattern has as literal text, as in "%F %T EEST". Empty if it has none.
std::string_view literal_zone(std::string_view pattern) {
  bool after_hour = false;
  while (!pattern.empty()) {
    std::size_t size = std::max<std::size_t>(pattern.find_first_not_of(kLetters), 1);
    if (pattern.starts_with('%')) {
      after_hour = after_hour || has_conversion(pattern.substr(0, 2), kHourConversions);
      size = 2;
    } else if (begins_with_zone(pattern, after_hour)) {
      const std::string_view zone = pattern.substr(0, pattern.find_first_of("%)],"));
      return zone.substr(0, zone.find_last_not_of(" -/:") + 1);
    }
    pattern.remove_prefix(std::min(size, pattern.size()));
  }
  return {};
}

std::optional<CalendarTime> in_zone(CalendarTime time, std::string_view rest,
                                    std::string_view pattern) {
  // After a bare date, -08:30 is more likely a time of day than an offset.
  if (rest.starts_with('-') && !has_conversion(pattern, kHourConversions)) return std::nullopt;
  if (!rest.empty()) return scan_zone(rest, time);
  if (const auto zoned = scan_zone(literal_zone(pattern), time)) return zoned;
  time.zone_unknown = true;
  return time;
}

std::optional<CalendarTime> match_pattern(std::string_view text, const std::string& pattern) {
  std::ispanstream stream(std::span<char>(const_cast<char*>(text.data()), text.size()));
  // %S takes up to twelve digits, which as whole seconds would overflow an integer of nanoseconds.
  date::fields<std::chrono::duration<long double, std::nano>> fields;
  try {
    date::from_stream(stream, pattern.c_str(), fields);
  } catch (const std::logic_error&) {  // From std::stold, when the seconds are no number.
    return std::nullopt;
  }
  if (!has_conversion(pattern, "dejDF")) {
    const date::month month = has_conversion(pattern, "mbB") ? fields.ymd.month() : date::January;
    fields.ymd = fields.ymd.year() / month / 1;
  }
  if (stream.fail() || !fields.ymd.ok() || !fields.tod.in_conventional_range()) return std::nullopt;

  const CalendarTime time{
      .year = static_cast<int>(fields.ymd.year()),
      .month = static_cast<int>(static_cast<unsigned>(fields.ymd.month())),
      .day = static_cast<int>(static_cast<unsigned>(fields.ymd.day())),
      .hour = static_cast<int>(fields.tod.hours().count()),
      .minute = static_cast<int>(fields.tod.minutes().count()),
      .second = static_cast<int>(fields.tod.seconds().count()),
      .nanosecond = std::llround(fields.tod.subseconds().count()),
  };
  return in_zone(time, text.substr(text.size() - stream.rdbuf()->in_avail()), pattern);
}

}  // namespace

std::optional<CalendarTime> scan_calendar_time(std::string_view text, const std::string& pattern) {
  // Minutes with no hour are a slip for the month, which would then default to January.
  if (has_conversion(pattern, "M") && !has_conversion(pattern, kHourConversions)) return {};
  // The date library ignores %p beside an hour of 24, and would take 08:30 PM for the morning.
  if (has_conversion(pattern, "p") && has_conversion(pattern, "HRT")) {
    const std::string twelve_hour = absl::StrReplaceAll(
        pattern, {{"%%", "%%"}, {"%H", "%I"}, {"%R", "%I:%M"}, {"%T", "%I:%M:%S"}});
    if (const auto time = match_pattern(text, twelve_hour)) return time;
  }
  return match_pattern(text, pattern);
}

}  // namespace sluice::cli
