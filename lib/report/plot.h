#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pt2opt {

/// Points on a line, for a page. All its text is shown as text.
struct Plot {
  struct Point {
    double x;
    double y;
    /// Shown when the pointer rests on it.
    std::string label;
    bool isMarked = false;
  };

  std::string title;
  std::string xLabel;
  std::string yLabel;
  bool isLogarithmic = false;
  /// A level of y to draw a line at.
  std::optional<double> level = std::nullopt;
  /// From left to right. Those that the axis cannot show, such as infinite ones, lie on its edge.
  std::vector<Point> points = {};
};

std::string toSvg(const Plot& plot);

}  // namespace pt2opt
