// Parses a time. The input is its text, then optionally a NUL and a --time-format pattern.
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "ingest/input/time_parser.h"

namespace sluice::cli {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void check_result(const ParsedTime& time) {
  if (!time) {
    require(!time.error().empty());
    return;
  }
  const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(*time));
  require(date.year() >= std::chrono::year(1678) && date.year() <= std::chrono::year(2261));
  require(parse_time_number(time->time_since_epoch().count(), {.unit = TimeUnit::kNanoseconds}) ==
          time);
}

void check(std::string_view input) {
  const std::string_view text = input.substr(0, input.find('\0'));
  TimeRules rules;
  if (text.size() < input.size()) {
    rules.format = parse_time_format(input.substr(text.size() + 1)).value_or("");
  }
  const ParsedTime time = parse_time(text, rules);
  check_result(time);
  if (is_iso_8601_time(text) && text.size() <= kMaxTimeTextBytes) {
    const ParsedTime iso = parse_time(text);
    require(iso || iso.error().contains("outside the years"));
  }
  rules.unit = static_cast<TimeUnit>(input.size() % 4);
  check_result(parse_time(text, rules));
}

}  // namespace
}  // namespace sluice::cli

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::cli::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
