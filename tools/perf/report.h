// What a run found, in a form that text, JSON and HTML all show in full.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perf/histogram.h"
#include "perf/plot.h"

namespace sluice::cli::perf {

// One named value: as JSON has it, and as people read it.
struct Figure {
  std::string key;
  std::string label;
  std::string json;
  std::string text;

  static Figure count(const char* key, const char* label, std::uint64_t value);
  static Figure size(const char* key, const char* label, std::uint64_t bytes);
  static Figure number(const char* key, const char* label, double value);
  static Figure words(const char* key, const char* label, std::string_view text);
  static Figure flag(const char* key, const char* label, bool value);
  // A count that is null if there is no limit.
  static Figure limit(const char* key, const char* label, std::optional<std::uint64_t> value);
};

struct Latency {
  std::string key;
  std::string label;
  Histogram times;
};

struct StageRow {
  std::string key;
  std::string label;
  StagesUs mean_us;
};

// The time since the sample before.
struct Sample {
  double seconds = 0;  // At its end, counted from the start of the warm-up.
  double records_per_second = 0;
  double confirm_p50_us = 0;  // Not a number, like the others, if nothing was confirmed.
  double confirm_p99_us = 0;
  double confirm_max_us = 0;
  std::uint64_t rolls = 0;
  std::uint64_t rewritten_bytes = 0;
};

// What limits a phase.
struct Verdict {
  std::string limit;  // One word, for programs.
  std::string text;
};

// The first row holds the headings.
using Table = std::vector<std::vector<std::string>>;

struct Section {
  std::string key;
  std::string title;
  std::vector<Figure> figures;
  std::vector<Latency> latencies;
  std::vector<StageRow> stages;
  std::vector<Sample> timeline;
  std::optional<Verdict> verdict;
  // For people only, and for JSON only.
  std::vector<std::string> notes;
  std::vector<Table> tables;
  std::vector<Chart> charts;
  std::vector<std::pair<std::string, std::string>> json_members;
};

struct Report {
  bool complete = false;  // No signal cut it short.
  std::vector<Section> results;
  std::vector<Section> setting;  // The run, the configuration and the hardware.
  std::vector<std::string> warnings;
};

// Records and bytes, their rates, and the CPU for each.
std::vector<Figure> rate_figures(std::uint64_t records, std::uint64_t bytes, Nanoseconds elapsed,
                                 Nanoseconds cpu);

// At least three significant digits, with thousands set apart.
std::string readable(double value);

// Its verdict and its notes.
std::vector<std::string> sentences_of(const Section& section);
// Those of its latencies and stages, if it has any, and its own.
std::vector<Table> tables_of(const Section& section);

std::string as_text(const Report& report);
std::string as_json(const Report& report);
// One file that needs no script and no network.
std::string as_html(const Report& report);

}  // namespace sluice::cli::perf
