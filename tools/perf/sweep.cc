#include "perf/sweep.h"

#include <algorithm>
#include <array>

#include "common/stop.h"
#include "common/text.h"
#include "perf/json_object.h"

namespace sluice::cli::perf {
namespace {

constexpr auto kStepPercents = std::to_array({5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110});
// A step is too much if less than this share is confirmed in time, or a backlog has made the usual
// confirm so many times slower than in the step before.
constexpr double kMinReachedShare = 0.95;
constexpr double kMaxMedianGrowth = 4;

struct Step {
  std::uint64_t asked = 0;
  double reached = 0;
  std::array<double, 3> confirm_us{};  // As kLabels.
  bool kept_up = false;
};
constexpr auto kLabels = std::to_array<const char*>({"p50", "p99", "p99.9"});
constexpr auto kKeys =
    std::to_array<const char*>({"confirm_p50_us", "confirm_p99_us", "confirm_p99_9_us"});

Verdict judge_steps(const std::vector<Step>& steps, const Step* knee) {
  if (knee == nullptr) return {"none", "Sluice did not keep up even with the first step."};
  const std::string facts = fmt::format("Sluice keeps up with {} records/s, at a p99 of {} µs.",
                                        readable(knee->reached), readable(knee->confirm_us[1]));
  if (steps.back().kept_up) return {"none", facts + " No step was too much for it."};
  return {"knee", fmt::format("{} That is the knee: at {} records/s, a backlog builds up.", facts,
                              readable(static_cast<double>(steps.back().asked)))};
}

Section describe_steps(const std::vector<Step>& steps) {
  Section section{.key = "sweep", .title = "Latency against throughput"};
  Table table = {{"asked for", "records/s", "p50 µs", "p99 µs", "p99.9 µs", "kept up"}};
  Chart chart{.caption = "Confirm latency by rate",
              .x_title = "records/s",
              .y_title = "µs",
              .is_logarithmic = true};
  for (const char* label : kLabels) chart.lines.push_back({.label = label});
  std::vector<std::string> items;
  const Step* knee = nullptr;
  for (const Step& step : steps) {
    if (step.kept_up) knee = &step;
    JsonObject item;
    item.add("rate", std::to_string(step.asked));
    item.add("records_per_second", step.reached);
    table.push_back({readable(static_cast<double>(step.asked)), readable(step.reached)});
    for (std::size_t number = 0; number < kLabels.size(); ++number) {
      item.add(kKeys[number], step.confirm_us[number]);
      table.back().push_back(readable(step.confirm_us[number]));
      chart.lines[number].points.push_back({step.reached, step.confirm_us[number]});
    }
    item.add("kept_up", step.kept_up ? "true" : "false");
    table.back().emplace_back(step.kept_up ? "yes" : "no");
    items.push_back(item.text());
  }
  if (knee != nullptr && !steps.back().kept_up) {
    section.figures = {
        Figure::number("knee_records_per_second", "records/s at the knee", knee->reached),
        Figure::number("knee_p50_us", "its p50, µs", knee->confirm_us[0]),
        Figure::number("knee_p99_us", "its p99, µs", knee->confirm_us[1])};
    chart.marks.push_back({"knee", {{knee->reached, knee->reached}}});
  }
  if (!steps.empty()) section.verdict = judge_steps(steps, knee);
  section.tables = {std::move(table)};
  section.charts = {std::move(chart)};
  section.json_members = {{"steps", fmt::format("[{}]", join(items, ","))}};
  return section;
}

}  // namespace

Outcome<Section> sweep(double top_rate, const RunStep& run_step) {
  std::vector<Step> steps;
  for (const int percent : kStepPercents) {
    Step step{.asked =
                  std::max<std::uint64_t>(1, static_cast<std::uint64_t>(top_rate * percent / 100))};
    const LoadResult result = SLUICE_TRY(run_step(step.asked));
    if (stop_requested()) break;
    if (result.section.latencies.empty()) continue;  // No batch was due.
    const Histogram& times = result.section.latencies.front().times;
    step.reached = result.records_per_second;
    step.confirm_us = {times.quantile_us(0.5), times.quantile_us(0.99), times.quantile_us(0.999)};
    step.kept_up =
        step.reached >= kMinReachedShare * static_cast<double>(step.asked) &&
        (steps.empty() || step.confirm_us[0] <= kMaxMedianGrowth * steps.back().confirm_us[0]);
    steps.push_back(step);
    if (!step.kept_up) break;
  }
  return describe_steps(steps);
}

}  // namespace sluice::cli::perf
