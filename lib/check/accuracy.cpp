#include "check/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/text.h"

namespace pt2opt {
namespace {

double medianOf(std::vector<double> numbers) {
  const auto middle = numbers.begin() + (std::ssize(numbers) / 2);
  std::ranges::nth_element(numbers, middle);
  return *middle;
}

double shareOf(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double leastAgreementOf(const Tolerance& tolerance) {
  return tolerance.leastTop1.value_or(tolerance.leastCosine.value_or(kUsualLeastAgreement));
}

}  // namespace

/// Sound rounding gives all rows much the same error. So it swamps small rows, as at padded
/// positions, and they are held against an ordinary row instead. An error does not count that
/// chance could have made from the usual one, which it can the more easily the shorter a row is.
std::vector<double> damageOfRows(const Totals& totals) {
  constexpr double kOrdinary = 0.25;
  constexpr double kDestroyed = 0.8;
  constexpr double kChance = 64;
  std::vector<double> signals;
  std::vector<double> noises;
  for (const auto& [signal, noise] : totals.byRow) {
    if (signal == 0) continue;
    signals.push_back(signal);
    noises.push_back(noise);
  }
  if (signals.empty()) return {};
  const double length =
      static_cast<double>(totals.numbers) / static_cast<double>(totals.byRow.size());
  const double usualSignal = medianOf(std::move(signals));
  const double mostNoise = (1 + (kChance / std::sqrt(length))) * medianOf(std::move(noises));
  std::vector<double> damage;
  for (const auto& [own, noise] : totals.byRow) {
    const double signal = own >= kOrdinary * usualSignal ? own : usualSignal;
    damage.push_back(noise / std::max(kDestroyed * signal, mostNoise));
  }
  return damage;
}

Difference judge(const Totals& totals, const Tolerance& tolerance, bool isResult) {
  Difference difference;
  if (totals.numbers > 0) {
    difference.snrDecibels =
        totals.noise == 0 ? std::numeric_limits<double>::infinity()
                          : static_cast<double>(10 * std::log10(totals.signal / totals.noise));
  }
  if (totals.rows > 0) difference.top1 = shareOf(totals.agreeingRows, totals.rows);
  if (totals.logitRows > 0) difference.kl = totals.kl / static_cast<double>(totals.logitRows);
  if (!tolerance.isLossy()) return difference;

  if (totals.integers > 0) {
    difference.agreement = shareOf(totals.integers - totals.unequalIntegers, totals.integers);
    if (difference.agreement < leastAgreementOf(tolerance)) {
      difference.miss(Demand::Agreement, fmt::format("{} of {} numbers differ",
                                                     totals.unequalIntegers, totals.integers));
    }
    return difference;
  }
  // A result without rows has no softmax, and would pass the demands on logits whatever it held.
  const bool isUnjudged = isResult && !difference.kl && !tolerance.boundsNoise();
  const std::optional<double> leastSnr = isUnjudged ? kUsualLeastSnr : tolerance.leastSnr;
  if (difference.snrDecibels && difference.snrDecibels < leastSnr)
    difference.miss(Demand::Snr, fmt::format("the SNR is below {:g} dB", *leastSnr));
  const auto isDestroyed = [](double damage) { return damage >= 1; };
  if (const ptrdiff_t count = std::ranges::count_if(damageOfRows(totals), isDestroyed); count > 0) {
    difference.miss(Demand::Rows,
                    fmt::format("the error is about as large as the row in {} of {} rows", count,
                                totals.byRow.size()));
  }
  difference.failsAsLogits = isResult && !difference.kl && difference.snrDecibels < kUsualLeastSnr;
  if (!isResult || !difference.kl) return difference;
  if (tolerance.mostKl && difference.kl > tolerance.mostKl)
    difference.miss(Demand::Kl, fmt::format("the KL divergence is above {:g}", *tolerance.mostKl));
  if (difference.top1 < tolerance.leastTop1)
    difference.miss(Demand::Top1,
                    fmt::format("the top-1 share is below {:g}", *tolerance.leastTop1));
  return difference;
}

std::string atMost(double number, int places) {
  const double scale = std::pow(10, places);
  return fmt::format("{:g}", std::floor(number * scale) / scale);
}

std::string atLeast(double number) {
  if (number <= 0) return "0";
  const double step = std::pow(10, std::floor(std::log10(number)) - 1);
  return fmt::format("{:g}", (std::floor(number / step) + 1) * step);
}

std::string acceptingFlags(const Difference& worst, const Tolerance& tolerance) {
  if (worst.fault.empty() || worst.misses(Demand::Other)) return "";
  std::vector<std::string> flags;
  bool isPossible = true;
  const auto add = [&](std::string_view flag, std::optional<double> figure, const auto& spell) {
    isPossible &= figure && std::isfinite(*figure);
    if (isPossible) flags.push_back(fmt::format("--{} {}", flag, spell(*figure)));
  };
  if (worst.misses(Demand::Elements)) {
    if (worst.mostAbsolute == 0) return "";
    add("atol", worst.mostAbsolute, atLeast);
  }
  // No SNR and no cosine accepts a destroyed row, which leaves the demands on logits or a bound.
  const bool hasLostRow = worst.misses(Demand::Rows);
  if (hasLostRow && (worst.failsAsLogits || !worst.kl))
    return "--atol " + atLeast(worst.mostAbsolute) + " alone";
  const bool isOffScale = worst.misses(Demand::Cosine) && worst.cosineAtScale < -1;
  if (!hasLostRow && (worst.misses(Demand::Snr) || isOffScale))
    add("min-snr", worst.snrDecibels, [](double snr) { return atMost(snr, 1); });
  if (!hasLostRow && worst.misses(Demand::Cosine) && !isOffScale)
    add("min-cosine", worst.cosineAtScale, [](double cosine) { return atMost(cosine, 6); });
  if (hasLostRow || worst.misses(Demand::Kl)) add("max-kl", worst.kl, atLeast);
  if (worst.misses(Demand::Top1) || worst.misses(Demand::Agreement)) {
    const double share = std::min(worst.top1.value_or(1), worst.agreement.value_or(1));
    add("min-top1", share, [](double top1) { return atMost(top1, 3); });
  }
  const bool replaces = (hasLostRow || isOffScale) && tolerance.boundsNoise();
  return isPossible ? join(flags, " ") + (replaces ? " alone" : "") : "";
}

}  // namespace pt2opt
