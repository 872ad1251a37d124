#include "precision/search.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace pt2opt::precision {
namespace {

struct Run {
  ptrdiff_t first;
  ptrdiff_t end;
  double harm = 0;
};

void mark(Restored& restored, const Run& run, bool isRestored) {
  std::fill(restored.begin() + run.first, restored.begin() + run.end, isRestored);
}

std::vector<Run> measureRuns(size_t parts, FunctionRef<double(const Restored&)> lossOf) {
  // Each split takes two trials, and the bisection at the end takes five.
  constexpr size_t kMostRuns = (kMostTrials - 5) / 2;
  const auto measured = [&](Run run) {
    Restored others(parts, true);
    mark(others, run, false);
    run.harm = lossOf(others);
    return run;
  };
  std::vector<Run> runs = {{0, static_cast<ptrdiff_t>(parts)}};
  while (runs.size() < std::min(parts, kMostRuns)) {
    Run& worst = *std::ranges::max_element(
        runs, {}, [](const Run& run) { return std::pair(run.end - run.first > 1, run.harm); });
    const ptrdiff_t middle = std::midpoint(worst.first, worst.end);
    const Run second = measured({middle, worst.end});
    worst = measured({worst.first, middle});
    runs.push_back(second);
  }
  return runs;
}

}  // namespace

Restored cheapestRestoration(const std::vector<double>& costs, double allowed,
                             FunctionRef<double(const Restored&)> lossOf) {
  std::vector<Run> runs = measureRuns(costs.size(), lossOf);
  std::ranges::stable_sort(runs, std::greater(), [&](const Run& run) {
    return run.harm / std::accumulate(costs.begin() + run.first, costs.begin() + run.end, 0.0);
  });
  const auto withFirst = [&](size_t count) {
    Restored restored(costs.size());
    for (const Run& run : runs | std::views::take(count)) mark(restored, run, true);
    return restored;
  };
  size_t tooFew = 0;
  size_t enough = runs.size();
  while (enough - tooFew > 1) {
    const size_t middle = std::midpoint(tooFew, enough);
    (lossOf(withFirst(middle)) <= allowed ? enough : tooFew) = middle;
  }
  return withFirst(enough);
}

}  // namespace pt2opt::precision
