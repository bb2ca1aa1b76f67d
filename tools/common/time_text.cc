#include "common/time_text.h"

#include <array>
#include <chrono>

namespace sluice::cli {
namespace {

namespace chrono = std::chrono;

void append_padded(std::string& out, char before, std::int64_t number, std::size_t digits) {
  std::array<char, 10> text{before};
  for (std::size_t at = digits; at > 0; --at, number /= 10) {
    text[at] = static_cast<char>('0' + number % 10);
  }
  out.append(text.data(), digits + 1);
}

}  // namespace

void append_json_time(std::string& out, Time time) {
  const auto second = chrono::floor<chrono::seconds>(time);
  const auto day = chrono::floor<chrono::days>(second);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(second - day);
  append_padded(out, '"', static_cast<int>(date.year()), 4);
  append_padded(out, '-', static_cast<unsigned>(date.month()), 2);
  append_padded(out, '-', static_cast<unsigned>(date.day()), 2);
  append_padded(out, 'T', clock.hours().count(), 2);
  append_padded(out, ':', clock.minutes().count(), 2);
  append_padded(out, ':', clock.seconds().count(), 2);
  constexpr std::int64_t kSecondNs = 1'000'000'000;
  std::int64_t fraction = (time.time_since_epoch().count() % kSecondNs + kSecondNs) % kSecondNs;
  std::size_t decimals = 9;
  for (; decimals > 0 && fraction % 1000 == 0; decimals -= 3) fraction /= 1000;
  if (decimals > 0) append_padded(out, '.', fraction, decimals);
  out += "Z\"";
}

std::string format_time(Time time) {
  std::string quoted;
  append_json_time(quoted, time);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace sluice::cli
