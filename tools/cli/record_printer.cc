#include "cli/record_printer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>

#include "common/text.h"
#include "server/message/stored_message.h"

namespace sluice::cli {
namespace {

namespace chrono = std::chrono;

template <typename Number>
void append_number(std::string& out, Number number) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void append_padded(std::string& out, char before, std::int64_t number, std::size_t digits) {
  std::array<char, 10> text{before};
  for (std::size_t at = digits; at > 0; --at, number /= 10) {
    text[at] = static_cast<char>('0' + number % 10);
  }
  out.append(text.data(), digits + 1);
}

// RFC 3339 in UTC, with the fewest of 0, 3, 6 or 9 decimals that lose nothing.
void append_time(std::string& out, Time time) {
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

struct HeaderValuePrinter {
  std::string& out;

  void operator()(bool value) const { out += value ? "true" : "false"; }
  void operator()(std::int64_t value) const { append_number(out, value); }
  void operator()(Unsigned large) const { append_number(out, large.value); }
  void operator()(std::monostate /*null*/) const { out += "null"; }
  void operator()(std::string_view value) const { append_json_string(out, value); }
  void operator()(double value) const {
    if (std::isnan(value)) {
      out += R"({"double":"NaN"})";
      return;
    }
    if (std::isinf(value)) {
      out += value > 0 ? R"({"double":"Infinity"})" : R"({"double":"-Infinity"})";
      return;
    }
    const std::size_t start = out.size();
    append_number(out, value);
    if (out.find_first_of(".e", start) == std::string::npos) out += ".0";  // Keeps its type.
  }
  void operator()(Binary value) const {
    out += R"({"base64":)";
    append_json_base64(out, value.bytes);
    out += '}';
  }
};

void append_key(std::string& out, std::optional<std::string_view> key) {
  if (!key) {
    out += R"(,"key":null)";
  } else if (is_utf8(*key)) {
    out += R"(,"key":)";
    append_json_string(out, *key);
  } else {
    out += R"(,"key_base64":)";
    append_json_base64(out, *key);
  }
}

}  // namespace

std::string format_time(Time time) {
  std::string quoted;
  append_time(quoted, time);
  return quoted.substr(1, quoted.size() - 2);
}

// Tabs and line ends only lay text out, so they stay.
void RecordPrinter::make_printable(std::string& out, std::size_t start) {
  const std::string raw = out.substr(start);
  out.resize(start);
  for (std::string_view rest = raw; !rest.empty();) {
    const std::size_t size = std::min(rest.find_first_of("\t\n"), rest.size());
    out.append(printable(rest.substr(0, size))).append(rest.substr(size, 1));
    rest.remove_prefix(std::min(size + 1, rest.size()));
  }
}

void RecordPrinter::append_json(std::string& out, std::uint32_t partition,
                                const RecordView& record) {
  out += R"({"partition":)";
  append_number(out, partition);
  out += R"(,"offset":)";
  append_number(out, record.offset());
  out += R"(,"time":)";
  append_time(out, record.time());
  append_key(out, record.key());
  out += R"(,"tags":[)";
  for (const std::string_view tag : record.tags()) {
    if (out.back() != '[') out += ',';
    append_json_string(out, tag);
  }
  out += ']';
  append_headers(out, record);
  if (record.tombstone()) out += R"(,"tombstone":true)";
  append_body(out, record.body());
  out += '}';
}

// An object cannot have a name twice, so the later values of a name go in a list of their own.
void RecordPrinter::append_headers(std::string& out, const RecordView& record) {
  std::string repeated;
  header_names_.clear();
  out += R"(,"headers":{)";
  for (const Header header : record.headers()) {
    if (server::is_message_wrapping(header)) continue;
    std::string name = json_string(header.name);
    if (std::ranges::find(header_names_, name) != header_names_.end()) {
      repeated.append(repeated.empty() ? "{" : ",{").append(name) += ':';
      std::visit(HeaderValuePrinter{repeated}, header.value);
      repeated += '}';
      continue;
    }
    if (!header_names_.empty()) out += ',';
    out.append(name) += ':';
    std::visit(HeaderValuePrinter{out}, header.value);
    header_names_.push_back(std::move(name));
  }
  out += '}';
  if (!repeated.empty()) out.append(R"(,"repeated_headers":[)").append(repeated) += ']';
}

void RecordPrinter::append_body(std::string& out, std::string_view body) {
  if (parser_.parse(body)) {
    out += R"(,"body":)";
    out += body.contains('\n') || body.contains('\r') ? parser_.minified() : body;
  } else if (is_utf8(body)) {
    out += R"(,"body":)";
    append_json_string(out, body);
  } else {
    out += R"(,"body_base64":)";
    append_json_base64(out, body);
  }
}

}  // namespace sluice::cli
