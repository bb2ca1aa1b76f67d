#include <date/date.h>

#include <cmath>
#include <spanstream>

#include "ingest/input/calendar_time.h"

namespace sluice::cli {

std::optional<CalendarTime> scan_calendar_time(std::string_view text, const std::string& pattern) {
  std::ispanstream stream(std::span<char>(const_cast<char*>(text.data()), text.size()));
  // %S takes up to twelve digits, which as whole seconds would overflow an integer of nanoseconds.
  date::fields<std::chrono::duration<long double, std::nano>> fields;
  try {
    date::from_stream(stream, pattern.c_str(), fields);
  } catch (const std::logic_error&) {  // From std::stold, when the seconds are no number.
    return std::nullopt;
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
  return scan_zone(text.substr(text.size() - stream.rdbuf()->in_avail()), time);
}

}  // namespace sluice::cli
