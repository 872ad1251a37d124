#include "calibrate/score.h"

#include <algorithm>
#include <cmath>

#include "check/accuracy.h"
#include "check/strictness.h"

namespace pt2opt {
namespace {

/// The share of the allowed error that a search may use. Other kernels round differently.
constexpr double kUsable = 0.8;
/// What one row counts for that is half-way to being destroyed.
constexpr double kMostLostRows = 1.0 / 16;
/// The loss of a result that no bar would accept, such as a new NaN.
constexpr double kRuin = 1e9;

double noiseAt(double decibels) { return std::pow(10, -decibels / 10); }

Tolerance withMargin(const Bar& bar) {
  Tolerance tolerance = toleranceOf({bar});
  tolerance.ignoresDType = true;
  if (bar.minSnr) tolerance.leastSnr = *bar.minSnr - (10 * std::log10(kUsable));
  if (bar.minCosine) tolerance.leastCosine = 1 - (kUsable * (1 - *bar.minCosine));
  if (bar.maxKl) tolerance.mostKl = kUsable * *bar.maxKl;
  if (bar.minTop1) tolerance.leastTop1 = 1 - (kUsable * (1 - *bar.minTop1));
  return tolerance;
}

}  // namespace

double Scorer::Ratio::value() const {
  double numerator = 0;
  double denominator = 0;
  for (const auto& [above, below] : terms) {
    numerator += above;
    denominator += below;
  }
  return numerator == 0 ? 0 : std::min(numerator / denominator, kRuin);
}

double Scorer::Ratio::standardError() const {
  const auto count = static_cast<double>(terms.size());
  const double ratio = value();
  double squares = 0;
  double denominator = 0;
  for (const auto& [above, below] : terms) {
    squares += std::pow(above - (ratio * below), 2);
    denominator += below;
  }
  return count < 2 || squares == 0 ? 0 : std::sqrt(squares * count / (count - 1)) / denominator;
}

Scorer::Scorer(const Bar& bar, Backend& backend)
    : bar_(bar), tolerance_(withMargin(bar)), backend_(backend) {}

void Scorer::add(const std::vector<Datum>& expected, const std::vector<Datum>& actual) {
  results_.resize(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const Difference difference = compare(backend_, expected[i], actual.at(i), tolerance_);
    if (difference.hasNanOnBothSides)
      throw inputError("the loss cannot be measured, since the program gives NaN as it is");
    const Totals& totals = difference.totals;
    Result& result = results_[i];
    result.difference.include(difference);
    if (totals.numbers == 0 || totals.integers > 0) continue;
    result.noise.terms.emplace_back(totals.noise, totals.signal);
    result.kl.terms.emplace_back(totals.kl, totals.logitRows);
    result.angle.terms.emplace_back(1 - difference.cosineAtScale.value_or(1), 1);
  }
}

Score Scorer::score() const {
  Score score{.meetsBar = true};
  for (const Result& result : results_) {
    Difference figures = result.difference;
    figures.include(judge(std::exchange(figures.totals, {}), tolerance_, true));
    // Only rows that are nearly destroyed add to this.
    double lostRows = 0;
    for (const double damage : damageOfRows(result.difference.totals))
      lostRows += std::pow(std::min(damage, 1.0), 4);
    score.loss += lossOf(result, figures) + lostRows;
    score.meetsBar &= figures.fault.empty() && isSureToMeetBar(result) && lostRows < kMostLostRows;
    score.figures.include(figures);
  }
  if (!score.figures.snrDecibels && score.meetsBar)
    throw inputError("the loss cannot be measured, since the results have no numbers");
  return score;
}

double Scorer::lossOf(const Result& result, const Difference& figures) const {
  if (figures.misses(Demand::Other)) return kRuin;
  const auto over = [](double error, double allowed) {
    constexpr double kLeastAllowed = 1e-9;
    return error / std::max(allowed, kLeastAllowed);
  };
  if (figures.agreement) return over(1 - *figures.agreement, 1 - kUsualLeastAgreement);
  const double noise = result.noise.value();
  double loss = figures.kl || tolerance_.boundsNoise() ? 0 : over(noise, noiseAt(kUsualLeastSnr));
  if (bar_.minSnr) loss = std::max(loss, over(noise, noiseAt(*bar_.minSnr)));
  if (bar_.minCosine) loss = std::max(loss, over(result.angle.value(), 1 - *bar_.minCosine));
  if (bar_.maxKl) loss = std::max(loss, over(result.kl.value(), *bar_.maxKl));
  // Changed answers are too few to rank roundings by, and their share grows with the divergence.
  if (bar_.minTop1) loss = std::max(loss, over(result.kl.value(), 1 - *bar_.minTop1));
  return loss;
}

/// A few batches may happen to be easy ones. The more they differ, the more room is left.
bool Scorer::isSureToMeetBar(const Result& result) const {
  const auto upperBound = [](const Ratio& mean) {
    return mean.value() + (2 * mean.standardError());
  };
  // The cosine is demanded of each batch, so it is their spread that counts.
  const double deviation = result.angle.standardError() * std::sqrt(result.angle.terms.size());
  return (!bar_.minSnr || upperBound(result.noise) <= noiseAt(*bar_.minSnr)) &&
         (!bar_.maxKl || upperBound(result.kl) <= *bar_.maxKl) &&
         (!bar_.minCosine || result.angle.value() + (3 * deviation) <= 1 - *bar_.minCosine);
}

}  // namespace pt2opt
