// A date and time as it was written, before it is checked.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::cli {

struct CalendarTime {
  int year = 0;
  int month = 0;
  int day = 0;
  int hour = 0;
  int minute = 0;
  int second = 0;
  std::int64_t nanosecond = 0;
  int utc_offset_minutes = 0;
  // The text named its zone by an abbreviation, such as IST, that has no one meaning.
  bool zone_unknown = false;
  bool iso_8601 = false;  // With a time of day.
};

// The built-in forms: those that begin with the year, or that name the month.
std::optional<CalendarTime> scan_calendar_time(std::string_view text);

// By a strptime-style pattern, which has to give a year; a month or a day that it lacks is the
// first. Only a zone may follow its match. A zone that the pattern spells out counts too.
std::optional<CalendarTime> scan_calendar_time(std::string_view text, const std::string& pattern);

// `time` in the zone that `text`, which may be empty, names.
std::optional<CalendarTime> scan_zone(std::string_view text, const CalendarTime& time);

}  // namespace sluice::cli
