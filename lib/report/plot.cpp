#include "report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/page.h"

namespace pt2opt {
namespace {

/// Maps numbers to pixels, between two round numbers that enclose the finite ones.
class Axis {
 public:
  Axis(std::vector<double> numbers, bool isLogarithmic, double firstPixel, double lastPixel)
      : isLogarithmic_(isLogarithmic), firstPixel_(firstPixel), lastPixel_(lastPixel) {
    for (double& number : numbers) number = scaled(number);
    std::erase_if(numbers, [](double number) { return !std::isfinite(number); });
    if (numbers.empty()) numbers = {0};
    const auto [least, most] = std::ranges::minmax(numbers);
    const double rough = std::max(most - least, 1.0) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    if (isLogarithmic) step_ = std::ceil(step_);
    first_ = std::floor(least / step_) * step_;
    steps_ = std::max(static_cast<int>(std::ceil((most - first_) / step_)), 1);
  }

  double pixelOf(double number) const {
    const double share = (scaled(number) - first_) / (step_ * steps_);
    return std::lerp(firstPixel_, lastPixel_, std::isnan(share) ? 0 : std::clamp(share, 0.0, 1.0));
  }

  std::vector<double> ticks() const {
    std::vector<double> all;
    for (int i = 0; i <= steps_; ++i)
      all.push_back(isLogarithmic_ ? std::pow(10, first_ + (i * step_)) : first_ + (i * step_));
    return all;
  }

 private:
  double scaled(double number) const { return isLogarithmic_ ? std::log10(number) : number; }

  bool isLogarithmic_;
  double firstPixel_;
  double lastPixel_;
  double first_ = 0;
  double step_ = 1;
  int steps_ = 1;
};

}  // namespace

std::string toSvg(const Plot& plot) {
  constexpr int kLeft = 56;
  constexpr int kRight = 580;
  constexpr int kTop = 24;
  constexpr int kBottom = 250;
  std::vector<double> xs;
  std::vector<double> ys;
  for (const Plot::Point& point : plot.points) {
    xs.push_back(point.x);
    ys.push_back(point.y);
  }
  if (plot.level) ys.push_back(*plot.level);
  const Axis across(xs, false, kLeft, kRight);
  const Axis up(ys, plot.isLogarithmic, kBottom, kTop);

  std::string svg = fmt::format(R"(<svg viewBox="0 0 600 290" role=img aria-label="{}">)",
                                escapedHtml(plot.title));
  const auto text = [&](double x, double y, std::string_view anchor, std::string_view words) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                       escapedHtml(words));
  };
  const auto rule = [&](double y, std::string_view kind) {
    svg +=
        fmt::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", kind, kLeft, up.pixelOf(y), kRight);
  };
  for (const double tick : up.ticks()) {
    rule(tick, "grid");
    text(kLeft - 6, up.pixelOf(tick) + 4, "end", fmt::format("{:g}", tick));
  }
  for (const double tick : across.ticks())
    text(across.pixelOf(tick), kBottom + 16, "middle", fmt::format("{:g}", tick));
  text(kRight, kBottom + 34, "end", plot.xLabel);
  text(0, kTop - 12, "start", plot.yLabel);
  if (plot.level) rule(*plot.level, "level");

  svg += R"(<polyline points=")";
  for (const Plot::Point& point : plot.points)
    svg += fmt::format("{:.1f},{:.1f} ", across.pixelOf(point.x), up.pixelOf(point.y));
  svg += "\"/>\n";
  for (const Plot::Point& point : plot.points) {
    svg += fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)",
        point.isMarked ? "marked" : "plain", across.pixelOf(point.x), up.pixelOf(point.y),
        point.isMarked ? 5 : 3, escapedHtml(point.label));
  }
  return svg + "</svg>";
}

}  // namespace pt2opt
