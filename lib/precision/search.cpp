#include "precision/search.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace pt2opt::precision {
namespace {

struct Stretch {
  ptrdiff_t first;
  ptrdiff_t end;
  double harm = 0;
};

void mark(Restored& restored, const Stretch& stretch, bool isRestored) {
  std::fill(restored.begin() + stretch.first, restored.begin() + stretch.end, isRestored);
}

std::vector<Stretch> measureStretches(size_t parts, FunctionRef<double(const Restored&)> lossOf) {
  // Each split takes two runs, and the bisection at the end takes five.
  constexpr size_t kMostStretches = (kMostRuns - 5) / 2;
  const auto measured = [&](Stretch stretch) {
    Restored others(parts, true);
    mark(others, stretch, false);
    stretch.harm = lossOf(others);
    return stretch;
  };
  std::vector<Stretch> stretches = {{0, static_cast<ptrdiff_t>(parts)}};
  while (stretches.size() < std::min(parts, kMostStretches)) {
    Stretch& worst = *std::ranges::max_element(stretches, {}, [](const Stretch& stretch) {
      return std::pair(stretch.end - stretch.first > 1, stretch.harm);
    });
    const ptrdiff_t middle = std::midpoint(worst.first, worst.end);
    const Stretch second = measured({middle, worst.end});
    worst = measured({worst.first, middle});
    stretches.push_back(second);
  }
  return stretches;
}

}  // namespace

Restored cheapestRestoration(const std::vector<double>& costs, double allowed,
                             FunctionRef<double(const Restored&)> lossOf) {
  std::vector<Stretch> stretches = measureStretches(costs.size(), lossOf);
  std::ranges::stable_sort(stretches, std::greater(), [&](const Stretch& stretch) {
    return stretch.harm /
           std::accumulate(costs.begin() + stretch.first, costs.begin() + stretch.end, 0.0);
  });
  const auto withFirst = [&](size_t count) {
    Restored restored(costs.size());
    for (const Stretch& stretch : stretches | std::views::take(count))
      mark(restored, stretch, true);
    return restored;
  };
  size_t tooFew = 0;
  size_t enough = stretches.size();
  while (enough - tooFew > 1) {
    const size_t middle = std::midpoint(tooFew, enough);
    (lossOf(withFirst(middle)) <= allowed ? enough : tooFew) = middle;
  }
  return withFirst(enough);
}

}  // namespace pt2opt::precision
