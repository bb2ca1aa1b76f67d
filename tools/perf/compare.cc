#include "perf/compare.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "ingest/input/decoding.h"
#include "ingest/input/file_source.h"

namespace sluice::cli::perf {
namespace {

namespace dom = simdjson::dom;

constexpr std::size_t kMaxReportBytes = std::size_t{64} << 20;
constexpr auto kRunNames = std::to_array<const char*>({"A", "B"});
constexpr auto kSettingKeys = std::to_array<std::string_view>({"run", "configuration", "hardware"});

// The same part of each run. One that a run lacks is an error here.
using Pair = std::array<simdjson::simdjson_result<dom::element>, 2>;

Outcome<dom::element> read_report(const std::string& path, dom::parser& parser) {
  const auto in_file = [&](auto outcome) {
    if (!outcome) outcome.error().message.insert(0, path + ": ");
    return outcome;
  };
  SLUICE_TRY(InputFile::inspect(path));
  auto file = SLUICE_TRY(in_file(FileSource::open(path, [] { return Outcome<>(); })));
  InputBuffer text = SLUICE_TRY(in_file(decode(std::move(file))));
  if (SLUICE_TRY(in_file(text.require(kMaxReportBytes + 1)))) {
    return fail("{} is larger than the limit of {} bytes for a report", path, kMaxReportBytes);
  }
  dom::element report;
  if (parser.parse(text.data().data(), text.data().size()).get(report) != simdjson::SUCCESS ||
      !report["hardware"].is_object() || !report["configuration"].is_object()) {
    return fail("{} is not a report of sluice perf; make one with: sluice perf --json >FILE", path);
  }
  return report;
}

Pair member(const Pair& pair, std::string_view key) { return {pair[0][key], pair[1][key]}; }

// Those of the first, and then those that only the second has.
std::vector<std::string_view> keys_of(const Pair& pair) {
  constexpr std::size_t kMaxKeys = 200;
  std::vector<std::string_view> keys;
  for (const auto& side : pair) {
    dom::object object;
    if (side.get_object().get(object) != simdjson::SUCCESS) continue;
    for (const dom::key_value_pair field : object) {
      if (keys.size() < kMaxKeys && std::ranges::count(keys, field.key) == 0)
        keys.push_back(field.key);
    }
  }
  return keys;
}

std::string spaced(std::string_view key) {
  std::string label(key);
  std::ranges::replace(label, '_', ' ');
  if (const std::size_t at = label.find("p99 9"); at != std::string::npos) label[at + 3] = '.';
  if (label.ends_with(" us")) label.replace(label.size() - 3, 3, ", µs");
  return label;
}

double number_in(const simdjson::simdjson_result<dom::element>& value) {
  double number = 0;
  const bool is_number = value.get_double().get(number) == simdjson::SUCCESS;
  return is_number ? number : std::numeric_limits<double>::quiet_NaN();
}

std::string cell_for(const simdjson::simdjson_result<dom::element>& value) {
  if (value.is_string()) return std::string(value.get_string().value_unsafe());
  if (value.is_bool()) return value.get_bool().value_unsafe() ? "yes" : "no";
  return readable(number_in(value));
}

void add_row(Table& table, std::string label, const Pair& values) {
  const double ratio = number_in(values[1]) / number_in(values[0]);
  table.push_back({std::move(label), cell_for(values[0]), cell_for(values[1]), readable(ratio)});
}

bool is_kind(const Pair& pair, dom::element_type type) {
  return std::ranges::any_of(pair, [&](const auto& side) {
    return side.error() == simdjson::SUCCESS && side.value_unsafe().type() == type;
  });
}

// A line for each run, from its list of objects.
Chart chart_of(Chart chart, const Pair& lists, std::string_view x_key, std::string_view y_key) {
  for (std::size_t run = 0; run < lists.size(); ++run) {
    Line& line = chart.lines.emplace_back(Line{.label = kRunNames[run]});
    dom::array items;
    if (lists[run].get_array().get(items) != simdjson::SUCCESS) continue;
    for (const dom::element item : items) {
      line.points.push_back({number_in(item[x_key]), number_in(item[y_key])});
    }
  }
  return chart;
}

Section compare_results(std::string_view key, const Pair& results) {
  Section section{.key = std::string(key), .title = spaced(key)};
  Table table = {{"", "A", "B", "B / A"}};
  for (const std::string_view name : keys_of(results)) {
    const Pair values = member(results, name);
    if (name == "verdict" || name == "confirm_stages_us" ||
        is_kind(values, dom::element_type::ARRAY)) {
      continue;
    }
    if (!is_kind(values, dom::element_type::OBJECT)) {
      add_row(table, spaced(name), values);
      continue;
    }
    for (const std::string_view part : keys_of(values)) {
      if (part != "count") add_row(table, spaced(name) + ": " + spaced(part), member(values, part));
    }
  }
  section.tables = {std::move(table)};
  const Pair verdicts = member(results, "verdict");
  for (std::size_t run = 0; run < verdicts.size(); ++run) {
    if (verdicts[run].is_string()) {
      section.notes.push_back(fmt::format("{}: {}", kRunNames[run], cell_for(verdicts[run])));
    }
  }
  const Pair timelines = member(results, "timeline");
  section.charts = {chart_of({"Rate over time", "seconds", "records/s"}, timelines, "seconds",
                             "records_per_second"),
                    chart_of({"Confirm p99 over time", "seconds", "µs", true}, timelines, "seconds",
                             "confirm_p99_us"),
                    chart_of({"Confirm p99 by rate", "records/s", "µs", true},
                             member(results, "steps"), "records_per_second", "confirm_p99_us")};
  return section;
}

Section compare_settings(const Pair& reports) {
  Table table = {{"", "A", "B"}};
  const auto add_if_different = [&](std::string_view name, const Pair& values) {
    std::vector row = {spaced(name), cell_for(values[0]), cell_for(values[1])};
    if (row[1] != row[2]) table.push_back(std::move(row));
  };
  for (const std::string_view name : {"version", "complete"})
    add_if_different(name, member(reports, name));
  for (const std::string_view key : kSettingKeys) {
    const Pair settings = member(reports, key);
    for (const std::string_view name : keys_of(settings))
      add_if_different(name, member(settings, name));
  }
  if (table.size() == 1) return {.title = "What differs", .notes = {"Nothing but the results."}};
  return {.title = "What differs", .tables = {std::move(table)}};
}

}  // namespace

Outcome<Report> compare(const std::string& first_path, const std::string& second_path) {
  std::array<dom::parser, 2> parsers;
  const dom::element first = SLUICE_TRY(read_report(first_path, parsers[0]));
  const dom::element second = SLUICE_TRY(read_report(second_path, parsers[1]));
  const Pair reports = {dom::element(first), dom::element(second)};

  Report report{.complete = true};
  report.results = {
      {.title = "Runs",
       .figures = {Figure::words("a", "A", first_path), Figure::words("b", "B", second_path)}},
      compare_settings(reports)};
  for (const std::string_view key : keys_of(reports)) {
    const Pair results = member(reports, key);
    if (is_kind(results, dom::element_type::OBJECT) && std::ranges::count(kSettingKeys, key) == 0) {
      report.results.push_back(compare_results(key, results));
    }
  }
  for (std::size_t run = 0; run < reports.size(); ++run) {
    dom::array warnings;
    if (reports[run]["warnings"].get_array().get(warnings) != simdjson::SUCCESS) continue;
    for (const dom::element warning : warnings) {
      report.warnings.push_back(
          fmt::format("{}: {}", kRunNames[run], cell_for(dom::element(warning))));
    }
  }
  return report;
}

}  // namespace sluice::cli::perf
