#include "perf/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "perf/report.h"

namespace sluice::cli::perf {
namespace {

constexpr double kPlotLeft = 62;
constexpr double kPlotRight = 376;
constexpr double kPlotTop = 26;
constexpr double kPlotBottom = 214;

std::string tick_label(double value) {
  return value >= 1e6 ? fmt::format("{:g} M", value / 1e6) : readable(value);
}

double place(const Axis& axis, double value, double from, double to) {
  const auto scaled = [&](double number) { return axis.logarithmic ? std::log(number) : number; };
  const double first = scaled(axis.ticks.front().value);
  return std::lerp(from, to, (scaled(value) - first) / (scaled(axis.ticks.back().value) - first));
}

}  // namespace

Axis Axis::linear(std::string title, double most) {
  constexpr double kMostSteps = 6;
  if (most <= 0) most = 1;
  const double power = std::pow(10, std::floor(std::log10(most / kMostSteps)));
  double step = power;
  for (const double factor : {2, 5, 10}) {
    if (step * kMostSteps < most) step = power * factor;
  }
  Axis axis{.title = std::move(title)};
  for (int at = 0; (at - 1) * step < most; ++at) {
    axis.ticks.push_back({at * step, tick_label(at * step)});
  }
  return axis;
}

Axis Axis::powers_of_ten(std::string title, double least, double most) {
  Axis axis{.title = std::move(title), .logarithmic = true};
  double value = std::pow(10, std::floor(std::log10(least)));
  while (axis.ticks.size() < 2 || axis.ticks.back().value < most) {
    axis.ticks.push_back({value, tick_label(value)});
    value *= 10;
  }
  return axis;
}

std::string plot(std::string_view caption, const Axis& x, const Axis& y,
                 const std::vector<Line>& lines) {
  std::string legend;
  std::string svg = fmt::format(
      R"(<text x="{}" y="252" text-anchor="middle">{}</text><text x="4" y="12">{}</text>)",
      (kPlotLeft + kPlotRight) / 2, escape_html(x.title), escape_html(y.title));
  for (const Axis::Tick& tick : x.ticks) {
    svg += fmt::format(R"(<path d="M{0:.1f} {1}V{2}"/>)"
                       R"(<text x="{0:.1f}" y="232" text-anchor="middle">{3}</text>)",
                       place(x, tick.value, kPlotLeft, kPlotRight), kPlotTop, kPlotBottom,
                       escape_html(tick.label));
  }
  for (const Axis::Tick& tick : y.ticks) {
    svg += fmt::format(R"(<path d="M{1} {0:.1f}H{2}"/>)"
                       R"(<text x="56" y="{0:.1f}" dy="4" text-anchor="end">{3}</text>)",
                       place(y, tick.value, kPlotBottom, kPlotTop), kPlotLeft, kPlotRight,
                       escape_html(tick.label));
  }
  for (std::size_t number = 0; number < lines.size(); ++number) {
    std::string points;
    for (const Line::Point& point : lines[number].points) {
      points += fmt::format("{:.1f},{:.1f} ", place(x, point.x, kPlotLeft, kPlotRight),
                            place(y, point.y, kPlotBottom, kPlotTop));
    }
    // A lone point is drawn only as a line to itself.
    if (lines[number].points.size() == 1) points += points;
    svg += fmt::format(R"(<polyline class="line{}" points="{}"/>)", number, points);
    legend +=
        fmt::format(R"(<span class="line{}">{}</span>)", number, escape_html(lines[number].label));
  }
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption>)"
      R"(<svg viewBox="0 0 400 260" role="img" aria-label="{0}">{1}</svg><p>{2}</p></figure>)",
      escape_html(caption), svg, legend);
}

std::string escape_html(std::string_view bytes) {
  std::string html;
  for (const char c : printable(bytes)) {
    if (std::string_view("<>&\"'").contains(c)) {
      html += fmt::format("&#{};", int{c});
    } else {
      html += c;
    }
  }
  return html;
}

}  // namespace sluice::cli::perf
