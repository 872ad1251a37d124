#include "calibrate/search.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace pt2opt {
namespace {

/// For each part that can go one option down, whether it stays where it is.
using Stays = std::vector<bool>;

struct Segment {
  ptrdiff_t first;
  ptrdiff_t end;
  double sensitivity = 0;
};

void mark(Stays& stays, const Segment& segment, bool doesStay) {
  std::fill(stays.begin() + segment.first, stays.begin() + segment.end, doesStay);
}

std::vector<Segment> measureSegments(size_t parts, FunctionRef<double(const Stays&)> lossOf) {
  // Each split takes two runs, and the bisection at the end takes five.
  constexpr size_t kMostSegments = (kMostRuns - 5) / 2;
  const auto measured = [&](Segment segment) {
    Stays others(parts, true);
    mark(others, segment, false);
    segment.sensitivity = lossOf(others);
    return segment;
  };
  std::vector<Segment> segments = {{0, static_cast<ptrdiff_t>(parts)}};
  while (segments.size() < std::min(parts, kMostSegments)) {
    Segment& worst = *std::ranges::max_element(segments, {}, [](const Segment& segment) {
      return std::pair(segment.end - segment.first > 1, segment.sensitivity);
    });
    const ptrdiff_t middle = std::midpoint(worst.first, worst.end);
    const Segment second = measured({middle, worst.end});
    worst = measured({worst.first, middle});
    segments.push_back(second);
  }
  return segments;
}

/// `costs` are what it costs for each part to stay.
Stays cheapestStays(const std::vector<double>& costs, double allowed,
                    FunctionRef<double(const Stays&)> lossOf) {
  std::vector<Segment> segments = measureSegments(costs.size(), lossOf);
  std::ranges::stable_sort(segments, std::greater(), [&](const Segment& segment) {
    return segment.sensitivity /
           std::accumulate(costs.begin() + segment.first, costs.begin() + segment.end, 0.0);
  });
  const auto withFirst = [&](size_t count) {
    Stays stays(costs.size());
    for (const Segment& segment : segments | std::views::take(count)) mark(stays, segment, true);
    return stays;
  };
  size_t tooFew = 0;
  size_t enough = segments.size();
  while (enough - tooFew > 1) {
    const size_t middle = std::midpoint(tooFew, enough);
    (lossOf(withFirst(middle)) <= allowed ? enough : tooFew) = middle;
  }
  return withFirst(enough);
}

}  // namespace

Choices cheapestChoices(const OptionCosts& costs, double allowed,
                        FunctionRef<double(const Choices&)> lossOf) {
  Choices choices;
  std::vector<size_t> open;
  for (const std::vector<double>& options : costs) {
    if (options.size() > 1) open.push_back(choices.size());
    choices.push_back(options.size() - 1);
  }
  while (!open.empty()) {
    const auto with = [&](const Stays& stays) {
      Choices lower = choices;
      for (size_t i = 0; i < open.size(); ++i) lower[open[i]] -= stays[i] ? 0 : 1;
      return lower;
    };
    std::vector<double> savings;
    for (const size_t part : open)
      savings.push_back(costs[part][choices[part]] - costs[part][choices[part] - 1]);
    Stays stays(open.size(), false);
    if (with(stays) == Choices(costs.size(), 0) || lossOf(with(stays)) > allowed)
      stays =
          cheapestStays(savings, allowed, [&](const Stays& some) { return lossOf(with(some)); });
    const Choices before = std::exchange(choices, with(stays));
    std::erase_if(open,
                  [&](size_t part) { return choices[part] == before[part] || choices[part] == 0; });
  }
  return choices;
}

}  // namespace pt2opt
