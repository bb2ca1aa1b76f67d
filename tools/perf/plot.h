// Line plots as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice::cli::perf {

struct Axis {
  struct Tick {
    double value;
    std::string label;
  };
  std::string title;
  bool logarithmic = false;
  std::vector<Tick> ticks;  // Two or more, rising. The axis runs from the first to the last.

  // From 0.
  static Axis linear(std::string title, double most);
  // `least` is above 0.
  static Axis powers_of_ten(std::string title, double least, double most);
};

struct Line {
  struct Point {
    double x;
    double y;
  };
  std::string label;
  std::vector<Point> points;
};

// A <figure>, which the page's style sheet colours.
std::string plot(std::string_view caption, const Axis& x, const Axis& y,
                 const std::vector<Line>& lines);

// Any bytes as the text of an element.
std::string escape_html(std::string_view bytes);

}  // namespace sluice::cli::perf
