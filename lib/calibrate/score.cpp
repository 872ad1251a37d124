#include "calibrate/score.h"

#include <algorithm>
#include <cmath>

#include "check/accuracy.h"
#include "check/strictness.h"

namespace pt2opt {
namespace {

/// The share of the allowed error that a search may use. Other kernels round differently.
constexpr double kUsable = 0.8;
/// A row adds the fourth power of its damage to the loss. This is one row at half the noise that
/// would destroy it.
constexpr double kMostLostRows = 1.0 / 16;
/// The loss of a result that no bar would accept, such as a new NaN.
constexpr double kRuin = 1e9;

double noiseAt(double decibels) { return std::pow(10, -decibels / 10); }

/// Whether all that meets `strict` meets `loose`.
bool implies(const Bar& strict, const Bar& loose) {
  return strict.minSnr >= loose.minSnr && strict.minCosine >= loose.minCosine &&
         strict.minTop1 >= loose.minTop1 &&
         (!loose.maxKl || (strict.maxKl && strict.maxKl <= loose.maxKl));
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
    : bar_(bar), tolerance_(toleranceOf(Demands::of(bar))), backend_(backend) {
  tolerance_.ignoresDType = true;
}

void Scorer::add(const std::vector<Datum>& expected, const std::vector<Datum>& actual) {
  results_.resize(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const Tensor* tensor = expected[i].tensor();
        tensor != nullptr && !tensor->hasValues() && !tensor->device.isMeta())
      throw UnmeasurableLoss("a result follows from a call that cannot be run");
    const Difference difference = compare(backend_, expected[i], actual.at(i), tolerance_);
    if (difference.hasNanOnBothSides) throw UnmeasurableLoss("the program gives NaN as it is");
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
  Score score{.assured = {.minCosine = 1, .minSnr = INFINITY, .maxKl = 0, .minTop1 = 1}};
  for (const auto demand : {&Bar::minCosine, &Bar::minSnr, &Bar::maxKl, &Bar::minTop1}) {
    if (!(bar_.*demand)) (score.assured.*demand).reset();
  }
  double lostRows = 0;
  for (const Result& result : results_) {
    Difference figures = result.difference;
    figures.include(judge(std::exchange(figures.totals, {}), tolerance_, true));
    for (const double damage : damageOfRows(result.difference.totals))
      lostRows += std::pow(std::min(damage, 1.0), 4);
    // Integers are judged by how many are equal, and by nothing else.
    if (figures.agreement)
      figures.snrDecibels = figures.top1 = figures.cosine = figures.cosineAtScale = std::nullopt;
    const Totals& totals = result.difference.totals;
    score.answers = std::max(score.answers, figures.agreement ? totals.integers : totals.rows);
    score.loss += lossOf(result, figures);
    loosenFor(result, figures, score.assured);
    score.figures.include(figures);
  }
  if (!score.figures.snrDecibels && !score.figures.agreement && score.figures.fault.empty())
    throw UnmeasurableLoss("the results have no numbers");
  score.loss += lostRows;
  if (lostRows >= kMostLostRows || score.figures.misses(Demand::Other)) score.assured = {};
  score.meetsBar = score.figures.fault.empty() && implies(score.assured, bar_);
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
void Scorer::loosenFor(const Result& result, const Difference& figures, Bar& assured) {
  const auto upperBound = [](const Ratio& mean) {
    return std::max(mean.value() / kUsable, mean.value() + (2 * mean.standardError()));
  };
  const auto lower = [](std::optional<double>& least, double figure) {
    if (least) least = std::min(*least, figure);
  };
  lower(assured.minSnr, -10 * std::log10(upperBound(result.noise)));
  if (assured.maxKl) assured.maxKl = std::max(*assured.maxKl, upperBound(result.kl));
  // Only this demand, or a cosine, allows more integers to differ.
  if (figures.misses(Demand::Agreement) && !assured.minTop1) assured.minTop1 = 1;
  lower(assured.minTop1,
        1 - ((1 - figures.agreement.value_or(figures.top1.value_or(1))) / kUsable));
  // The cosine is demanded of each batch, so it is their spread that counts.
  const double deviation = result.angle.standardError() * std::sqrt(result.angle.terms.size());
  lower(assured.minCosine, 1 - ((1 - figures.cosineAtScale.value_or(1)) / kUsable));
  lower(assured.minCosine, 1 - result.angle.value() - (3 * deviation));
}

}  // namespace pt2opt
