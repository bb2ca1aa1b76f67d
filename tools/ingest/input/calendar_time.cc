// Written by hand because it runs once for each record: one pass decides among all the forms,
// where trying a pattern for each would cost more than parsing the record's JSON.
#include "ingest/input/calendar_time.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>

namespace sluice::cli {
namespace {

constexpr auto kMonths =
    std::to_array<std::string_view>({"january", "february", "march", "april", "may", "june", "july",
                                     "august", "september", "october", "november", "december"});
constexpr auto kWeekdays = std::to_array<std::string_view>(
    {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"});

struct Zone {
  std::string_view name;
  int utc_offset_minutes;
};
// Each of these has had one offset in the tz database since 1971.
constexpr auto kZones = std::to_array<Zone>({
    {"wet", 0},    {"west", 60},  {"cet", 60},   {"cest", 120},  {"eet", 120},   {"eest", 180},
    {"wat", 60},   {"cat", 120},  {"eat", 180},  {"sast", 120},  {"wib", 420},   {"hkt", 480},
    {"jst", 540},  {"awst", 480}, {"acst", 570}, {"acdt", 630},  {"aest", 600},  {"aedt", 660},
    {"nzst", 720}, {"nzdt", 780}, {"hst", -600}, {"akst", -540}, {"akdt", -480},
});
// RFC 5322 fixes these for mail. Anywhere else, CST could as well be China's.
constexpr auto kMailZones = std::to_array<Zone>({{"est", -300},
                                                 {"edt", -240},
                                                 {"cst", -360},
                                                 {"cdt", -300},
                                                 {"mst", -420},
                                                 {"mdt", -360},
                                                 {"pst", -480},
                                                 {"pdt", -420}});

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char fold(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
bool is_letter(char c) { return fold(c) >= 'a' && fold(c) <= 'z'; }

bool same_word(std::string_view word, std::string_view lower_case) {
  return std::ranges::equal(word, lower_case, {}, fold);
}

std::optional<int> offset_of(std::string_view name, std::span<const Zone> zones) {
  const auto zone =
      std::ranges::find_if(zones, [&](const Zone& each) { return same_word(name, each.name); });
  if (zone == zones.end()) return std::nullopt;
  return zone->utc_offset_minutes;
}

// Each method that returns bool says whether its part was there, and moves past what it matched.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  std::optional<CalendarTime> scan() {
    const bool matched = rfc_3339_to_the_second() ? rest_of_rfc_3339() : any_form();
    if (!matched || !rest_.empty()) return std::nullopt;
    return time_;
  }

  std::optional<CalendarTime> scan_zone(const CalendarTime& time) {
    time_ = time;
    if (!zone() || !rest_.empty()) return std::nullopt;
    return time_;
  }

 private:
  // What most files have. any_form() would come to the same, at three times the cost.
  bool rfc_3339_to_the_second() {
    constexpr std::string_view kShape = "0000-00-00T00:00:00";
    if (rest_.size() < kShape.size()) return false;
    bool fits = true;
#pragma GCC unroll 19
    for (std::size_t at = 0; at < kShape.size(); ++at) {
      fits &= kShape[at] == '0' ? is_digit(rest_[at]) : rest_[at] == kShape[at];
    }
    if (!fits) return false;
    const auto pair = [&](std::size_t at) {
      return 10 * (rest_[at] - '0') + (rest_[at + 1] - '0');
    };
    time_ = {100 * pair(0) + pair(2), pair(5), pair(8), pair(11), pair(14), pair(17)};
    time_.iso_8601 = true;
    rest_.remove_prefix(kShape.size());
    return true;
  }

  bool rest_of_rfc_3339() {
    if (!fraction()) return false;
    return rest_ == "Z" ? take('Z') : !is_digit(peek()) && half_of_day() && zone();
  }

  bool any_form() {
    const std::size_t digits = count_digits();
    if (digits == 4 && (week_date() || ordinal_date())) return after_date(true);
    return digits == 4 || digits == 8 ? year_first(digits) : with_month_name();
  }

  // 2026-W45-6, 2026W456. Week 1 is the one that holds 4 January.
  bool week_date() {
    using namespace std::chrono;
    Scanner ahead(rest_);
    int week_year = 0;
    int week = 0;
    int day_of_week = 0;
    ahead.number(4, 4, week_year);
    const bool dashes = ahead.take('-');
    if (!ahead.take('W') || !ahead.number(2, 2, week) || (dashes && !ahead.take('-')) ||
        !ahead.number(1, 1, day_of_week)) {
      return false;
    }
    const sys_days in_first_week = year(week_year) / January / 4;
    const sys_days monday = in_first_week - (weekday(in_first_week) - Monday) + weeks(week - 1);
    const bool exists = year_month_day(monday + days(3)).year() == year(week_year) &&
                        day_of_week >= 1 && day_of_week <= 7;
    if (exists) set_date(monday + days(day_of_week - 1));
    rest_ = ahead.rest_;
    return true;
  }

  // 2026-311
  bool ordinal_date() {
    using namespace std::chrono;
    Scanner ahead(rest_);
    int its_year = 0;
    int day_of_year = 0;
    ahead.number(4, 4, its_year);
    if (!ahead.take('-') || ahead.count_digits() != 3) return false;
    ahead.number(3, 3, day_of_year);
    const year_month_day date = sys_days(year(its_year) / January / 1) + days(day_of_year - 1);
    if (date.year() == year(its_year)) set_date(date);
    rest_ = ahead.rest_;
    return true;
  }

  void set_date(std::chrono::year_month_day date) {
    time_.year = static_cast<int>(date.year());
    time_.month = static_cast<int>(static_cast<unsigned>(date.month()));
    time_.day = static_cast<int>(static_cast<unsigned>(date.day()));
  }

  // 2026-11-07T08:30:00Z, 2026/11/7 8:30, 2026-Nov-07, 20261107T083000Z
  bool year_first(std::size_t digits) {
    const std::size_t size_before = rest_.size();
    number(4, 4, time_.year);
    const char separator = peek();
    if (digits == 8) {
      number(2, 2, time_.month);
      number(2, 2, time_.day);
    } else if (!(take('-') || take('/') || take('.') || take(' ')) ||
               !(number(1, 2, time_.month) || month_name()) || !take(separator) ||
               !number(1, 2, time_.day)) {
      return false;
    }
    return after_date(digits == 8 || (separator == '-' && size_before - rest_.size() == 10));
  }

  bool after_date(bool iso_date) {
    if (rest_.empty() || take_word("z")) return true;
    if (!take('T') && !take('t') && !take('_') && !skip_separators(", ")) return false;
    time_.iso_8601 = iso_date && count_digits() % 2 == 0;
    return clock() && zone();
  }

  // Sat, 07 Nov 2026 08:30:00 +0000, 07/Nov/2026:08:30:00, November 7th, 2026 at 8:30 AM,
  // Sat Nov  7 08:30:00 UTC 2026
  bool with_month_name() {
    if (name_among(kWeekdays)) skip_separators("., ");
    mail_style_ = is_digit(peek());
    if (!(mail_style_ ? day_of_month() : month_name())) return false;
    skip_separators("-/. ");
    if (!(mail_style_ ? month_name() : day_of_month())) return false;
    skip_separators("-/., ");
    if (count_digits() != 4) return clock_then_year();
    number(4, 4, time_.year);
    if (rest_.empty()) return true;
    if (!skip_separators(":, ")) return false;
    if (take_word("at")) skip_separators(" ");
    return clock() && zone();
  }

  bool clock_then_year() {
    if (rest_.find(':') > 2 || !clock() || !zone()) return false;
    skip_separators(" ");
    return number(4, 4, time_.year);
  }

  bool day_of_month() {
    if (!number(1, 2, time_.day)) return false;
    static_cast<void>(take_word("st") || take_word("nd") || take_word("rd") || take_word("th"));
    return !is_digit(peek());
  }

  bool month_name() {
    const auto index = name_among(kMonths);
    if (index) time_.month = *index + 1;
    return index.has_value();
  }

  bool clock() {
    const std::size_t digits = count_digits();
    const bool compact = digits == 4 || digits == 6;
    if (!number(1, 2, time_.hour)) return false;
    if (compact || take(':')) {
      if (!number(2, 2, time_.minute)) return false;
      if ((compact ? digits == 6 : take(':')) && !(number(2, 2, time_.second) && fraction())) {
        return false;
      }
    }
    return !is_digit(peek()) && half_of_day();
  }

  // Digits past the ninth are dropped. After a colon, two digits would be the frame of a timecode.
  bool fraction() {
    const bool after_colon = take(':');
    if (!after_colon && !take('.') && !take(',')) return true;
    const std::size_t digits = count_digits();
    if (after_colon && digits % 3 != 0) return false;
    if (after_colon) time_.iso_8601 = false;
    for (std::size_t place = 0; place < 9; ++place) {
      time_.nanosecond = time_.nanosecond * 10 + (place < digits ? rest_[place] - '0' : 0);
    }
    rest_.remove_prefix(digits);
    return digits > 0;
  }

  bool half_of_day() {
    if (rest_.size() < 2) return true;
    constexpr std::string_view kNarrowNoBreakSpace = "\xE2\x80\xAF";  // As browsers write it.
    if (rest_.starts_with(kNarrowNoBreakSpace)) rest_.remove_prefix(kNarrowNoBreakSpace.size());
    skip_separators(" ");
    const bool afternoon = take_word("pm");
    if (!afternoon && !take_word("am")) return true;
    if (time_.hour < 1 || time_.hour > 12) return false;
    time_.hour = time_.hour % 12 + (afternoon ? 12 : 0);
    time_.iso_8601 = false;
    return true;
  }

  // Nothing, Z, UTC, +07, +0700, +07:00, GMT+0700 (Indochina Time), +0700 WIB, +0700 +07
  bool zone() {
    skip_separators(" ");
    if (take_word("z")) return skip_zone_comment();
    if (take_word("utc") || take_word("gmt") || take_word("ut")) {
      time_.iso_8601 = false;
      skip_separators(" ");
    } else if (const std::string_view name = peek_word(); !name.empty()) {
      std::optional<int> offset_minutes = offset_of(name, kZones);
      if (!offset_minutes && mail_style_) offset_minutes = offset_of(name, kMailZones);
      time_.zone_unknown = !offset_minutes;
      time_.utc_offset_minutes = offset_minutes.value_or(0);
      time_.iso_8601 = false;
      rest_.remove_prefix(name.size());
      return true;
    }
    return (peek() != '+' && peek() != '-') || (utc_offset() && skip_zone_comment());
  }

  bool utc_offset() {
    const int sign = peek() == '-' ? -1 : 1;
    rest_.remove_prefix(1);
    int hours = 0;
    int minutes = 0;
    if (!number(1, 2, hours)) return false;
    if ((take(':') || is_digit(peek())) && !number(2, 2, minutes)) return false;
    time_.utc_offset_minutes = sign * (60 * hours + minutes);
    return hours < 24 && minutes < 60;
  }

  // A zone's name adds nothing once its offset is known.
  bool skip_zone_comment() {
    if (rest_.empty()) return true;
    time_.iso_8601 = false;
    const bool spaced = skip_separators(" ");
    if ((peek() == '(' && rest_.ends_with(')')) || (peek() == '[' && rest_.ends_with(']'))) {
      rest_ = {};
    }
    if (take_word("am") || take_word("pm")) return false;
    // Many zones have a number for their name, which has to agree.
    if (const int offset_minutes = time_.utc_offset_minutes;
        spaced && (peek() == '+' || peek() == '-')) {
      if (!utc_offset() || time_.utc_offset_minutes != offset_minutes) return false;
    } else {
      rest_.remove_prefix(peek_word().size());
    }
    // Go adds a reading of its monotonic clock.
    if (rest_.starts_with(" m=") &&
        rest_.find_first_not_of("+-.0123456789", 3) == std::string_view::npos) {
      rest_ = {};
    }
    return true;
  }

  // A name in full, or shortened to at least three letters.
  std::optional<int> name_among(std::span<const std::string_view> names) {
    const std::string_view word = peek_word();
    if (word.size() < 3) return std::nullopt;
    const auto found = std::ranges::find_if(
        names, [&](std::string_view name) { return same_word(word, name.substr(0, word.size())); });
    if (found == names.end()) return std::nullopt;
    rest_.remove_prefix(word.size());
    return static_cast<int>(found - names.begin());
  }

  bool number(std::size_t min_digits, std::size_t max_digits, int& value) {
    std::size_t digits = 0;
    int parsed = 0;
    for (; digits < max_digits && digits < rest_.size() && is_digit(rest_[digits]); ++digits) {
      parsed = parsed * 10 + (rest_[digits] - '0');
    }
    if (digits < min_digits) return false;
    value = parsed;
    rest_.remove_prefix(digits);
    return true;
  }

  bool take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool take_word(std::string_view lower_case) {
    if (fold(peek()) != lower_case.front() || !same_word(peek_word(), lower_case)) return false;
    rest_.remove_prefix(lower_case.size());
    return true;
  }

  bool skip_separators(std::string_view separators) {
    const std::size_t size_before = rest_.size();
    while (!rest_.empty() && std::ranges::count(separators, peek()) > 0) rest_.remove_prefix(1);
    return rest_.size() < size_before;
  }

  char peek() const { return rest_.empty() ? '\0' : rest_.front(); }

  std::string_view peek_word() const {
    std::size_t size = 0;
    while (size < rest_.size() && is_letter(rest_[size])) ++size;
    return rest_.substr(0, size);
  }

  std::size_t count_digits() const {
    std::size_t count = 0;
    while (count < rest_.size() && is_digit(rest_[count])) ++count;
    return count;
  }

  std::string_view rest_;
  CalendarTime time_;
  bool mail_style_ = false;
};

}  // namespace

std::optional<CalendarTime> scan_calendar_time(std::string_view text) {
  return Scanner(text).scan();
}

std::optional<CalendarTime> scan_zone(std::string_view text, const CalendarTime& time) {
  return Scanner(text).scan_zone(time);
}

}  // namespace sluice::cli
