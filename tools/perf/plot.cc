#include "perf/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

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

std::string plot(Chart chart, const std::optional<Axis>& x) {
  // Far beyond any measurement, and far from where the axes' arithmetic would overflow.
  constexpr double kLeast = 1e-6;
  constexpr double kMost = 1e18;
  const double least_allowed = chart.is_logarithmic ? kLeast : 0;
  double least_y = std::numeric_limits<double>::max();
  double most_x = kLeast;
  double most_y = kLeast;
  for (Line& line : chart.lines) {
    std::erase_if(line.points, [&](const Line::Point& point) {
      const bool fits =
          point.x >= 0 && point.x <= kMost && point.y >= least_allowed && point.y <= kMost;
      return !fits;  // As NaN does not.
    });
    for (const Line::Point& point : line.points) {
      least_y = std::min(least_y, point.y);
      most_x = std::max(most_x, point.x);
      most_y = std::max(most_y, point.y);
    }
  }
  if (least_y > kMost) return "";
  return plot(chart.caption, x.value_or(Axis::linear(chart.x_title, most_x)),
              chart.is_logarithmic ? Axis::powers_of_ten(chart.y_title, least_y, most_y)
                                   : Axis::linear(chart.y_title, most_y),
              chart.lines, chart.marks);
}

std::string plot(std::string_view caption, const Axis& x, const Axis& y,
                 const std::vector<Line>& lines, const std::vector<Marks>& marks) {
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
  std::string legend_of_marks;
  for (std::size_t number = 0; number < marks.size(); ++number) {
    if (marks[number].stretches.empty()) continue;
    for (const Marks::Stretch& stretch : marks[number].stretches) {
      const double left = place(x, stretch.from, kPlotLeft, kPlotRight);
      svg += fmt::format(R"(<rect class="mark{}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>)",
                         number, left, kPlotTop,
                         std::max(1.5, place(x, stretch.to, kPlotLeft, kPlotRight) - left),
                         kPlotBottom - kPlotTop);
    }
    legend_of_marks +=
        fmt::format(R"(<span class="mark{}">{}</span>)", number, escape_html(marks[number].label));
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
      escape_html(caption), svg, legend + legend_of_marks);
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
