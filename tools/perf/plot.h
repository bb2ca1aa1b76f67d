// Line plots as inline SVG.
#pragma once

#include <optional>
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

// Places along the x axis, each from one value to another, or at one.
struct Marks {
  struct Stretch {
    double from;
    double to;
  };
  std::string label;
  std::vector<Stretch> stretches;
};

// A plot whose axes follow from its points. It leaves out those that they have no place for.
struct Chart {
  std::string caption;
  std::string x_title;
  std::string y_title;
  bool is_logarithmic = false;
  std::vector<Line> lines;
  std::vector<Marks> marks;
};
// Empty if it has no points. `x` takes the place of a linear axis.
std::string plot(Chart chart, const std::optional<Axis>& x = {});

// A <figure>, which the page's style sheet colours.
std::string plot(std::string_view caption, const Axis& x, const Axis& y,
                 const std::vector<Line>& lines, const std::vector<Marks>& marks);

// Any bytes as the text of an element.
std::string escape_html(std::string_view bytes);

}  // namespace sluice::cli::perf
