#include "precision/integer/int8_range.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pt2opt::precision {
namespace {

/// One candidate for an end of the range, and what it means for the elements on its side of 0.
struct End {
  double bound;
  /// The squared error of those beyond it.
  double clipped = 0;
  /// How many are within it.
  double within = 0;
};

std::vector<End> endsUpTo(double extreme, std::span<const Histogram* const> histograms) {
  constexpr int kCandidates = 100;
  constexpr double kRatio = 0.95;
  std::vector<End> ends;
  for (int i = 0; i < (extreme == 0 ? 1 : kCandidates); ++i)
    ends.push_back({extreme * std::pow(kRatio, i)});
  for (const Histogram* histogram : histograms) {
    for (int64_t bin = 0; bin < Histogram::kBins; ++bin) {
      const double count = histogram->count(bin);
      const double centre = std::midpoint(histogram->edge(bin), histogram->edge(bin + 1));
      if (count == 0 || centre * extreme <= 0) continue;
      for (End& end : ends) {
        const double excess = std::abs(centre) - std::abs(end.bound);
        (excess > 0 ? end.clipped : end.within) += count * (excess > 0 ? excess * excess : 1);
      }
    }
  }
  return ends;
}

}  // namespace

QParams QParams::spanning(double least, double most) {
  const double scale = static_cast<float>((most - least) / UINT8_MAX);
  return {scale, std::clamp<int64_t>(INT8_MIN - std::lround(least / scale), INT8_MIN, INT8_MAX)};
}

QParams rangeOfLeastError(std::span<const Histogram* const> histograms) {
  double least = 0;
  double most = 0;
  for (const Histogram* histogram : histograms) {
    least = std::min(least, histogram->least());
    most = std::max(most, histogram->most());
  }
  QParams best;
  double leastError = INFINITY;
  const std::vector<End> highs = endsUpTo(most, histograms);
  for (const End& low : endsUpTo(least, histograms)) {
    for (const End& high : highs) {
      // A rounding error is spread evenly over one step, and so has a twelfth of its square.
      const double step = (high.bound - low.bound) / UINT8_MAX;
      const double error =
          low.clipped + high.clipped + (step * step / 12 * (low.within + high.within));
      if (error >= leastError) continue;
      leastError = error;
      best = QParams::spanning(low.bound, high.bound);
    }
  }
  return best;
}

}  // namespace pt2opt::precision
