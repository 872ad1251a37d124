#include "precision/integer/activation_range.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "eval/compute.h"
#include "precision/weight_rows.h"
#include "run/numbers.h"
#include "target/static_format.h"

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

std::vector<End> endsUpTo(double extreme, Histograms histograms) {
  constexpr int kCandidates = 100;
  constexpr double kRatio = 0.95;
  std::vector<End> ends;
  for (int i = 0; i < (extreme == 0 ? 1 : kCandidates); ++i)
    ends.push_back({extreme * std::pow(kRatio, i)});
  for (const Histogram* histogram : histograms) {
    for (int64_t bin = 0; histogram->hasRange() && bin < Histogram::kBins; ++bin) {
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

std::pair<double, double> extremesOf(Histograms histograms) {
  double least = 0;
  double most = 0;
  for (const Histogram* histogram : histograms) {
    least = std::min(least, histogram->least());
    most = std::max(most, histogram->most());
  }
  constexpr double kGuess = 4;
  return least < most ? std::pair(least, most) : std::pair(-kGuess, kGuess);
}

}  // namespace

QParams QParams::spanning(double least, double most) {
  const double scale = static_cast<float>((most - least) / UINT8_MAX);
  return {scale, std::clamp<int64_t>(INT8_MIN - std::lround(least / scale), INT8_MIN, INT8_MAX)};
}

QParams rangeOfLeastError(Histograms histograms) {
  const auto [least, most] = extremesOf(histograms);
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

QParams rangeOfAll(Histograms histograms, double headroom) {
  const auto [least, most] = extremesOf(histograms);
  return QParams::spanning(headroom * least, headroom * most);
}

QParams rangeInInt16(Histograms histograms) {
  constexpr double kHeadroom = 2;
  const auto [least, most] = extremesOf(histograms);
  return {static_cast<float>(kHeadroom * std::max(-least, most) / INT16_MAX), 0, DType::Int16};
}

QParams rangeOfTable(Histograms histograms) {
  const auto [least, most] = extremesOf(histograms);
  return {std::exp2(std::ceil(std::log2(std::max(-least, most) / INT16_MAX))), 0, DType::Int16};
}

double errorOfTable(const Node& call, const Histogram& operand, double scale, Backend& backend) {
  const double width = scale * 0x1p16 / StaticFormat::kTableSegments;
  // For each bin that has elements: its centre, and the two ends of the piece that this lies on.
  std::vector<float> points;
  for (int64_t bin = 0; operand.hasRange() && bin < Histogram::kBins; ++bin) {
    if (operand.count(bin) == 0) continue;
    const double centre = std::midpoint(operand.edge(bin), operand.edge(bin + 1));
    const double start = std::floor(centre / width) * width;
    for (const double point : {centre, start, start + width})
      points.push_back(static_cast<float>(point));
  }
  KnownData known = {{call.self(), {vectorOf(points)}}};
  const Reals results(backend, compute(*call.result(), known, backend).asTensor());
  const auto values = results.all();
  double error = 0;
  for (size_t i = 0; i < points.size(); i += 3) {
    const double line =
        std::lerp(values[i + 1], values[i + 2], (points[i] - points[i + 1]) / width);
    if (!std::isfinite(line - values[i])) return INFINITY;
    error = std::max(error, std::abs(line - values[i]));
  }
  return error;
}

}  // namespace pt2opt::precision
