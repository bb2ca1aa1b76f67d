#include "perf/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/quantities.h"
#include "common/table.h"
#include "common/text.h"
#include "perf/json_object.h"
#include "sluice/engine.h"

namespace sluice::cli::perf {
namespace {

struct Percentile {
  const char* key;
  const char* label;
  double share;
};
constexpr auto kPercentiles = std::to_array<Percentile>({{"p50", "p50", 0.5},
                                                         {"p90", "p90", 0.9},
                                                         {"p99", "p99", 0.99},
                                                         {"p99_9", "p99.9", 0.999},
                                                         {"p99_99", "p99.99", 0.9999},
                                                         {"max", "max", 1}});

std::string with_commas(std::string digits) {
  for (std::size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string json_of(const Histogram& times) {
  JsonObject object;
  object.add("count", std::to_string(times.count()));
  for (const Percentile& at : kPercentiles) object.add(at.key, times.quantile_us(at.share));
  return object.text();
}

std::string json_of(const std::vector<StageRow>& rows) {
  JsonObject object;
  for (const StageRow& row : rows) {
    JsonObject stages;
    for (std::size_t stage = 0; stage < kStageNames.size(); ++stage) {
      stages.add(kStageNames[stage], row.mean_us[stage]);
    }
    object.add(row.key, stages.text());
  }
  return object.text();
}

std::string json_of(const std::vector<Sample>& timeline) {
  std::vector<std::string> items;
  for (const Sample& sample : timeline) {
    JsonObject object;
    object.add("seconds", sample.seconds);
    object.add("records_per_second", sample.records_per_second);
    object.add("confirm_p50_us", sample.confirm_p50_us);
    object.add("confirm_p99_us", sample.confirm_p99_us);
    object.add("confirm_max_us", sample.confirm_max_us);
    object.add("rolls", std::to_string(sample.rolls));
    object.add("rewritten_bytes", std::to_string(sample.rewritten_bytes));
    items.push_back(object.text());
  }
  return fmt::format("[{}]", join(items, ","));
}

std::string json_of(const Section& section) {
  JsonObject object;
  for (const Figure& figure : section.figures) object.add(figure.key, figure.json);
  for (const Latency& latency : section.latencies) object.add(latency.key, json_of(latency.times));
  if (!section.stages.empty()) object.add("confirm_stages_us", json_of(section.stages));
  if (!section.timeline.empty()) object.add("timeline", json_of(section.timeline));
  for (const auto& [key, json] : section.json_members) object.add(key, json);
  if (section.verdict) {
    object.add("limited_by", json_string(section.verdict->limit));
    object.add("verdict", json_string(section.verdict->text));
  }
  return object.text();
}

constexpr std::size_t kLineBytes = 96;

std::string wrapped(std::string_view sentence) {
  const std::string safe = printable(sentence);
  std::string text;
  for (std::string_view rest = safe; !rest.empty();) {
    const std::size_t space = rest.size() <= kLineBytes ? rest.size() : rest.rfind(' ', kLineBytes);
    const std::string_view line = rest.substr(0, space);
    text += fmt::format("  {}\n", line);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return text;
}

// As many to a line as fit.
std::string flowed(const std::vector<Figure>& figures) {
  std::string text;
  std::size_t line_bytes = 0;
  for (const Figure& figure : figures) {
    const std::string item = fmt::format("  {}: {} ", figure.label, printable(figure.text));
    if (line_bytes > 0 && line_bytes + item.size() > kLineBytes) {
      text.back() = '\n';
      line_bytes = 0;
    }
    text += item;
    line_bytes += item.size();
  }
  if (!text.empty()) text.back() = '\n';
  return text;
}

std::string text_of(const Section& section) {
  std::string text = fmt::format("{}\n{}", printable(section.title), flowed(section.figures));
  for (Table& table : tables_of(section)) {
    for (std::vector<std::string>& row : table) row.insert(row.begin(), "");
    text += '\n';
    text += format_table(std::move(table));
  }
  for (const std::string& sentence : sentences_of(section)) text += '\n' + wrapped(sentence);
  return text;
}

}  // namespace

Figure Figure::count(const char* key, const char* label, std::uint64_t value) {
  return {key, label, std::to_string(value), with_commas(std::to_string(value))};
}

Figure Figure::size(const char* key, const char* label, std::uint64_t bytes) {
  return {key, label, std::to_string(bytes), format_size(bytes)};
}

Figure Figure::number(const char* key, const char* label, double value) {
  return {key, label, json_number(value), readable(value)};
}

Figure Figure::words(const char* key, const char* label, std::string_view text) {
  if (text.empty()) return {key, label, "null", "-"};
  return {key, label, json_string(text), std::string(text)};
}

Figure Figure::flag(const char* key, const char* label, bool value) {
  return {key, label, value ? "true" : "false", value ? "yes" : "no"};
}

Figure Figure::limit(const char* key, const char* label, std::optional<std::uint64_t> value) {
  return value ? count(key, label, *value) : Figure{key, label, "null", "no limit"};
}

std::vector<Figure> rate_figures(std::uint64_t records, std::uint64_t bytes, Nanoseconds elapsed,
                                 Nanoseconds cpu) {
  const double seconds = in_seconds(elapsed);
  return {Figure::number("records_per_second", "records/s", static_cast<double>(records) / seconds),
          Figure::number("mb_per_second", "MB/s", static_cast<double>(bytes) / 1e6 / seconds),
          Figure::number("cpu_ns_per_record", "CPU ns/record",
                         static_cast<double>(cpu.count()) / static_cast<double>(records)),
          Figure::count("records", "records", records),
          Figure::number("seconds", "seconds", seconds)};
}

std::string readable(double value) {
  if (!std::isfinite(value)) return "-";
  return value < 100 ? fmt::format("{:.3g}", value) : with_commas(fmt::format("{:.0f}", value));
}

std::vector<Table> tables_of(const Section& section) {
  std::vector<Table> tables;
  if (!section.latencies.empty()) {
    Table& table = tables.emplace_back(1);
    table.back().emplace_back("latency, µs");
    for (const Percentile& at : kPercentiles) table.back().emplace_back(at.label);
    for (const Latency& latency : section.latencies) {
      table.emplace_back().push_back(latency.label);
      for (const Percentile& at : kPercentiles) {
        table.back().push_back(
            latency.times.resolves(at.share) ? readable(latency.times.quantile_us(at.share)) : "-");
      }
    }
  }
  if (!section.stages.empty()) {
    Table& table = tables.emplace_back(1);
    table.back().emplace_back("a confirm's time, µs");
    for (const std::string_view name : kStageNames) table.back().emplace_back(name);
    for (const StageRow& row : section.stages) {
      table.emplace_back().push_back(row.label);
      for (const double us : row.mean_us) table.back().push_back(readable(std::round(us)));
    }
  }
  tables.insert(tables.end(), section.tables.begin(), section.tables.end());
  return tables;
}

std::vector<std::string> sentences_of(const Section& section) {
  std::vector<std::string> sentences = section.notes;
  if (section.verdict) sentences.insert(sentences.begin(), section.verdict->text);
  return sentences;
}

std::string as_text(const Report& report) {
  std::vector<std::string> parts;
  for (const auto* sections : {&report.setting, &report.results}) {
    for (const Section& section : *sections) parts.push_back(text_of(section));
  }
  if (!report.warnings.empty())
    parts.push_back(text_of({.title = "Warnings", .notes = report.warnings}));
  return join(parts, "\n");
}

std::string as_json(const Report& report) {
  JsonObject object;
  object.add("version", json_string(version()));
  object.add("complete", report.complete ? "true" : "false");
  for (const auto* sections : {&report.setting, &report.results}) {
    for (const Section& section : *sections) object.add(section.key, json_of(section));
  }
  std::vector<std::string> warnings(report.warnings.size());
  std::ranges::transform(report.warnings, warnings.begin(), json_string);
  object.add("warnings", fmt::format("[{}]", join(warnings, ",")));
  return object.text() + '\n';
}

}  // namespace sluice::cli::perf
