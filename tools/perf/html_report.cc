#include <fmt/core.h>

#include <cmath>

#include "perf/plot.h"
#include "perf/report.h"
#include "sluice/engine.h"

namespace sluice::cli::perf {
namespace {

constexpr std::string_view kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>sluice perf</title>
<style>
:root { color-scheme: light dark; --faint: #8884; --quiet: #777; }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; }
h2 { font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid var(--faint); }
dl, .row { display: flex; flex-wrap: wrap; gap: .8em 2.2em; align-items: start; margin: 1em 0; }
.row:empty { display: none; }
dt { color: var(--quiet); font-size: .85em; }
dd { margin: 0; overflow-wrap: anywhere; }
.result dl div:nth-child(-n+3) dd { font-size: 1.4em; font-weight: 600; line-height: 1.1; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2em .6em; text-align: right; border-bottom: 1px solid var(--faint); }
tr > :first-child { text-align: left; padding-left: 0; }
figure { margin: 0; flex: 1 1 320px; max-width: 440px; }
figcaption { font-weight: 600; }
figure p { margin: 0; text-align: center; }
figure span { margin: 0 .6em; display: inline-block; }
figure span::before { content: "\2014\a0"; font-weight: 900; }
svg text { font-size: 12px; fill: var(--quiet); }
svg path { stroke: var(--faint); }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round;
           stroke-linejoin: round; }
.line0 { color: #1f7fd0; } .line1 { color: #d9730d; } .line2 { color: #b455a0; }
.line3 { color: #2a9d6a; } .line4 { color: #8a8a2a; }
rect { fill: currentColor; } .mark0 { color: #777; } .mark1 { color: #2a9d6a; }
rect.mark0 { opacity: .6; } rect.mark1 { opacity: .18; }
figure span.mark0::before { content: "|\a0"; } figure span.mark1::before { content: "\25a0\a0"; }
.verdict { font-size: 1.05em; border-left: 3px solid #1f7fd0; padding-left: .7em; max-width: 60em; }
.warnings li { max-width: 60em; overflow-wrap: anywhere; }
td { overflow-wrap: anywhere; }
</style>
)";

// Each further nine of a percentile gets the same width.
std::string percentile_plot(const std::vector<Latency>& latencies) {
  constexpr int kNines = 4;
  constexpr int kPointsPerNine = 25;
  std::vector<Line> lines;
  for (const Latency& latency : latencies) {
    Line& line = lines.emplace_back(Line{.label = latency.label});
    for (int at = 0; at <= kNines * kPointsPerNine; ++at) {
      const double nines = static_cast<double>(at) / kPointsPerNine;
      const double share = 1 - std::pow(10, -nines);
      if (latency.times.resolves(share))
        line.points.push_back({nines, latency.times.quantile_us(share)});
    }
  }
  const Axis x{.title = "percentile",
               .ticks = {{0, "0"}, {0.301, "50"}, {1, "90"}, {2, "99"}, {3, "99.9"}, {4, "99.99"}}};
  return plot({"Latency by percentile", x.title, "µs", true, std::move(lines)}, x);
}

std::string timeline_plots(const std::vector<Sample>& timeline) {
  const auto line_of = [&](const char* label, double Sample::* value) {
    Line line{.label = label};
    for (const Sample& sample : timeline) line.points.push_back({sample.seconds, sample.*value});
    return line;
  };
  std::vector<Marks> marks = {{.label = "roll"}, {.label = "rewrite"}};
  double from = 0;
  for (const Sample& sample : timeline) {
    if (sample.rolls > 0) marks[0].stretches.push_back({sample.seconds, sample.seconds});
    if (sample.rewritten_bytes > 0) marks[1].stretches.push_back({from, sample.seconds});
    from = sample.seconds;
  }
  const char* const x_title = "seconds, warm-up included";
  return plot({"Rate over time",
               x_title,
               "records/s",
               false,
               {line_of("confirmed", &Sample::records_per_second)},
               marks}) +
         plot({"Confirm latency over time",
               x_title,
               "µs",
               true,
               {line_of("p50", &Sample::confirm_p50_us), line_of("p99", &Sample::confirm_p99_us),
                line_of("max", &Sample::confirm_max_us)},
               marks});
}

std::string html_of(const Table& table) {
  std::string rows;
  for (const std::vector<std::string>& row : table) {
    const char* const element = rows.empty() ? "th" : "td";
    rows += "<tr>";
    for (const std::string& cell : row) {
      rows += fmt::format("<{0}>{1}</{0}>", element, escape_html(cell));
    }
    rows += "</tr>";
  }
  return fmt::format("<table>{}</table>", rows);
}

std::string html_of(const Section& section, std::string_view kind) {
  std::string figures;
  for (const Figure& figure : section.figures) {
    figures += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escape_html(figure.label),
                           escape_html(figure.text));
  }
  std::string tables;
  for (const Table& table : tables_of(section)) tables += html_of(table);
  std::string plots = percentile_plot(section.latencies);
  if (!section.timeline.empty()) plots += timeline_plots(section.timeline);
  for (const Chart& chart : section.charts) plots += plot(chart);
  std::string sentences;
  for (const std::string& sentence : sentences_of(section)) {
    sentences += fmt::format("<p class=\"verdict\">{}</p>\n", escape_html(sentence));
  }
  return fmt::format(
      "<section class=\"{}\"><h2>{}</h2>\n{}<dl>{}</dl>\n<div class=\"row\">{}</div>\n"
      "<div class=\"row\">{}</div></section>\n",
      kind, escape_html(section.title), sentences, figures, tables, plots);
}

}  // namespace

std::string as_html(const Report& report) {
  std::string html = fmt::format("{}<h1>sluice perf {}</h1>\n", kPageHead, version());
  if (!report.complete) html += "<p><strong>This run was stopped before its end.</strong></p>\n";
  if (!report.warnings.empty()) {
    html += "<section class=\"warnings\"><h2>Warnings</h2><ul>\n";
    for (const std::string& warning : report.warnings)
      html += "<li>" + escape_html(warning) + "</li>\n";
    html += "</ul></section>\n";
  }
  for (const Section& section : report.results) html += html_of(section, "result");
  for (const Section& section : report.setting) html += html_of(section, "setting");
  return html + "</html>\n";
}

}  // namespace sluice::cli::perf
