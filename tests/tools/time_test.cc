// Times, as records and flags write them.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "ingest/input/time_parser.h"

namespace sluice::cli::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

constexpr Time kDay = std::chrono::sys_days(std::chrono::year(2026) / 11 / 7);
constexpr Time kMoment = kDay + 8h + 30min;

std::string outcome_of(const ParsedTime& time) {
  return time ? std::to_string(time->time_since_epoch().count()) : time.error();
}

TEST(Times, EveryFormGivesTheSameMoment) {
  for (const char* text : {"2026-11-07T08:30:00Z",
                           "2026-11-07t08:30:00.000z",
                           "2026-11-07 08:30:00",
                           " 2026-11-07T08:30 ",
                           "2026-11-07T14:00:00+05:30",
                           "2026-11-07 08:30:00+00",
                           "2026-11-07T15:30:00+0700",
                           "2026-11-06 23:30 -09",
                           "2026-11-07 08:30:00 UTC",
                           "2026-11-07 09:30:00 +0100 CET",
                           "2026-11-07T09:30+01:00[Europe/Paris]",
                           "2026-11-07T08:29:60Z",
                           "20261107T083000Z",
                           "2026/11/7 8:30",
                           "Sat, 07 Nov 2026 08:30:00 GMT",
                           "Sat, 7 Nov 2026 03:30:00 EST",
                           "07/Nov/2026:10:30:00 +0200",
                           "7 November 2026 08:30",
                           "November 7th, 2026 at 8:30 AM",
                           "Nov 7, 2026, 8:30 PM +12:00",
                           "Sat Nov  7 08:30:00 UTC 2026",
                           "Sat Nov 07 08:30:00 +0000 2026",
                           "Sat Nov 07 2026 09:30:00 GMT+0100 (Central European Time)",
                           "2026-11-07 10:30:00 EET",
                           "7 Nov 2026 17:30 JST",
                           "2026-11-07 14:15:00 +0545 +0545",
                           "2026-11-07 05:30:00 -0300 -03 m=-1.5",
                           "2026-11-07 08:30:00 +0000 UTC m=+12.000000001",
                           "2026-11-07 08:30:00:000",
                           "2026-W45-6T08:30:00Z",
                           "2026W456T0830",
                           "2026-311 08:30",
                           "/Date(1794040200000)/",
                           "/Date(1794040200000-0500)/",
                           "1794040200",
                           "1794040200.0",
                           "1.7940402e9",
                           "1794040200000",
                           "1794040200000000",
                           "1794040200000000000"}) {
    EXPECT_EQ(outcome_of(parse_time(text)), outcome_of(kMoment)) << text;
  }
  for (const char* text : {"2026-11-07", "2026/11/07", "7 Nov 2026", "07-NOV-2026", "Nov. 7, 2026",
                           "2026-11-06T24:00:00Z", "Nov 7 2026 12:00 am"}) {
    EXPECT_EQ(outcome_of(parse_time(text)), outcome_of(kDay)) << text;
  }
}

TEST(Times, FractionsAreExactToTheNanosecond) {
  for (const char* text :
       {"2026-11-07T08:30:00.1234567899Z", "2026-11-07 08:30:00,123456789",
        "2026-11-07 08:30:00:123456789", "1794040200.123456789", "1794040200123.456789"}) {
    EXPECT_EQ(outcome_of(parse_time(text)), outcome_of(kMoment + 123'456'789ns)) << text;
  }
}

TEST(Times, TheUnitGoesBySizeUnlessGiven) {
  EXPECT_EQ(outcome_of(parse_time_number(100'000'000'000, {})), outcome_of(Time(100'000'000s)));
  EXPECT_EQ(outcome_of(parse_time_number(100'000'000'000'000, {})), outcome_of(Time(100'000'000s)));
  EXPECT_EQ(outcome_of(parse_time_number(100'000'000'000'000'000, {})),
            outcome_of(Time(100'000'000s)));
  EXPECT_EQ(outcome_of(parse_time("-1.5")), outcome_of(Time(-1500ms)));
  EXPECT_EQ(outcome_of(parse_time("1500", {.unit = TimeUnit::kMilliseconds})),
            outcome_of(Time(1500ms)));
}

TEST(Times, AFormatSettlesAnAmbiguousDate) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"07/11/2026 08:30", "%d/%m/%Y %H:%M"},
      {"11/7/26 8:30:00 AM", "%m/%d/%y %I:%M:%S %p"},
      {"07.11.2026 09:30:00.000 +0100", "%d.%m.%Y %H:%M:%S"},
      {"20261107083000", "%Y%m%d%H%M%S"},
      {"2026-11-07T08:30:00Z", "%d/%m/%Y"}};
  for (const auto& [text, format] : cases) {
    EXPECT_EQ(outcome_of(parse_time(text, {.format = format})), outcome_of(kMoment)) << text;
  }
  EXPECT_EQ(outcome_of(parse_time("7/11/26 8:30:59.123456789", {.format = "%d/%m/%y %T"})),
            outcome_of(kMoment + 59s + 123'456'789ns));
  EXPECT_FALSE(parse_time("7/11/26 8:30:666666666666", {.format = "%d/%m/%y %T"}));
  EXPECT_EQ(outcome_of(parse_time_number(20261107, {.format = "%Y%m%d"})), outcome_of(kDay));
  for (const char* text : {"13/13/2026", "07/11/2026 08:30", "20261107"}) {
    EXPECT_THAT(outcome_of(parse_time(text, {.format = "%d/%m/%Y"})),
                HasSubstr("does not match --time-format '%d/%m/%Y'"));
  }
}

TEST(Times, AFormatNeverIgnoresTheHalfOfTheDay) {
  const std::vector<std::tuple<std::string, std::string, std::chrono::hours>> cases{
      {"07/11/2026 08:30 PM", "%d/%m/%Y %H:%M %p", 12h},
      {"07/11/2026 20:30 PM", "%d/%m/%Y %R %p", 12h},
      {"07/11/2026 08:30 AM", "%d/%m/%Y %R %p", 0h},
      {"07/11/2026 12:30:00 AM", "%d/%m/%Y %T %p", -8h}};
  for (const auto& [text, format, shift] : cases) {
    EXPECT_EQ(outcome_of(parse_time(text, {.format = format})), outcome_of(kMoment + shift))
        << text;
  }
  EXPECT_FALSE(parse_time("07/11/2026 08:30", {.format = "%d/%m/%Y %I:%M"}));
  EXPECT_FALSE(parse_time("202611", {.format = "%Y%M"}));
}

TEST(Times, AWeekMayBeginInAnotherYear) {
  EXPECT_EQ(outcome_of(parse_time("2026-W01-1")), outcome_of(parse_time("2025-12-29")));
  EXPECT_EQ(outcome_of(parse_time("2026-W53-7")), outcome_of(parse_time("2027-01-03")));
  for (const char* text : {"2025-W53-1", "2026-W00-1", "2026-W10-8", "2026-366"}) {
    EXPECT_THAT(outcome_of(parse_time(text)), HasSubstr("does not exist")) << text;
  }
}

TEST(Times, AZoneThatAFormatSpellsOutIsNeverTakenForUtc) {
  const std::vector<std::pair<std::string, std::string>> known{
      {"07.11.2026 10:30 EET", "%d.%m.%Y %H:%M EET"},
      {"07.11.2026 10:30 EET", "%d.%m.%Y %H:%M"},
      {"Nov 7 17:30:00 JST 2026", "%b %d %T JST %Y"},
      {"07.11.2026 03:30-05:00", "%d.%m.%Y %R-05:00"},
      {"07.11.2026 11:30 (GMT+3)", "%d.%m.%Y %R (GMT+3)"},
      {"07.11.2026 um 08h30 Uhr", "%d.%m.%Y um %Hh%M Uhr"}};
  for (const auto& [text, format] : known) {
    EXPECT_EQ(outcome_of(parse_time(text, {.format = format})), outcome_of(kMoment)) << text;
  }
  for (const std::string zone : {"IST", "ist", "ET", "Asia/Kolkata"}) {
    EXPECT_THAT(
        outcome_of(parse_time("7.11.2026 14:00 " + zone, {.format = "%d.%m.%Y %R " + zone})),
        HasSubstr("a zone name with no one meaning"));
  }
  EXPECT_FALSE(parse_time("BST 7.11.2026", {.format = "BST %d.%m.%Y"}));
  EXPECT_FALSE(parse_time("07/11/2026-08:30", {.format = "%d/%m/%Y"}));
}

TEST(Times, ANumberThatSpellsADateNeedsAFormatOrAUnit) {
  const std::vector<std::tuple<std::int64_t, std::string, std::string>> cases{
      {1999, "%Y", "1999-01-01"},
      {202611, "%Y%m", "2026-11-01"},
      {261107, "%y%m%d", "2026-11-07"},
      {2026311, "%Y%j", "2026-11-07"},
      {20261108, "%Y%m%d", "2026-11-08"},
      {25122026, "%d%m%Y", "2026-12-25"},
      {2026110708, "%Y%m%d%H", "2026-11-07T08:00"}};
  for (const auto& [number, format, meant] : cases) {
    EXPECT_THAT(outcome_of(parse_time_number(number, {})),
                AllOf(HasSubstr("--time-format '" + format + "'"), HasSubstr("--time-unit")));
    EXPECT_FALSE(parse_time(fmt::format("{}.0", number)));
    EXPECT_EQ(outcome_of(parse_time(fmt::format("{}.0", number), {.format = format})),
              outcome_of(parse_time(meant)));
    EXPECT_EQ(outcome_of(parse_time_number(number, {.unit = TimeUnit::kSeconds})),
              outcome_of(Time(std::chrono::seconds(number))));
  }
  EXPECT_THAT(outcome_of(parse_time("46333.354")), HasSubstr("spreadsheet"));
  EXPECT_EQ(outcome_of(parse_time("2026-11-07", {.format = "%Y-%m"})), outcome_of(kDay));
  EXPECT_EQ(outcome_of(parse_time("1794040200", {TimeUnit::kSeconds, "%Y%m%d%H"})),
            outcome_of(kMoment));
}

TEST(Times, AFormatIsChecked) {
  EXPECT_EQ(parse_time_format("%F %H:%M:%S.%f %z").value(), "%F %H:%M:%S");
  for (const char* pattern : {"dd/MM/yyyy", "%d/%m/%", "%Q", "%z %F", "%4073709551615Y"}) {
    EXPECT_FALSE(parse_time_format(pattern)) << pattern;
  }
}

TEST(Times, NothingIsGuessed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"03/04/2001", "'03/04/2001' is ambiguous: give --time-format '%d/%m/%Y' if the day"},
      {"25.12.01 08:30", "--time-format '%m.%d.%y %H:%M'"},
      {"20261107", "is ambiguous: give --time-format '%Y%m%d'"},
      {"202611070830",
       "--time-format '%Y%m%d%H%M' if it is a date, or --time-unit if it is an epoch number"},
      {"20261107083000", "--time-format '%Y%m%d%H%M%S' if it is a date"},
      {"2026-11-07 08:30 IST", "a zone name with no one meaning"},
      {"Sat Nov  7 08:30:00 CST 2026", "a zone name with no one meaning"},
      {"2026-11-07 08:30:00:12", "is not a time"},
      {"2026-11-07 08:30:00 +0300 +04", "is not a time"},
      {"2026-02-29", "does not exist"},
      {"2026-11-07T25:00Z", "does not exist"},
      {"0001-01-01T00:00:00Z", "outside the years 1678 to 2261"},
      {"2262-01-01", "outside the years 1678 to 2261"},
      {"99999999999", "as an epoch number in s is outside the years"},
      {"1e400", "outside the years"},
      {"", "is not a time"},
      {"yesterday", "is not a time"},
      {"7 Nov 26", "is not a time"},
      {"2026-11", "is not a time"},
      {"2026-11-07T08:30:00+25:00", "is not a time"},
      {std::string(200, '1'), "too long"}};
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(outcome_of(parse_time(text)), HasSubstr(expected)) << text;
  }
}

}  // namespace
}  // namespace sluice::cli::test
