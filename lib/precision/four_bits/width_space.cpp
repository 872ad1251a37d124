#include "precision/four_bits/width_space.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// A weight has one rounding for each width but floats.
constexpr size_t kRoundingsPerWeight = kFloats;

/// Shares the weights out among about so many probes. Those that play the same part in neighbouring
/// blocks, such as their value projections, have one size and lose about alike. So they go
/// together, and are known by names that differ only in digits.
std::vector<std::vector<size_t>> probesFor(const IntegerLayers& integers, size_t mostProbes) {
  std::map<std::pair<std::string, bool>, std::vector<size_t>> roles;
  for (size_t weight = 0; weight < integers.weights.size(); ++weight) {
    const WeightUse& use = integers.firstUseOf(weight);
    std::string role = use.stored->spec()->fqn;
    std::erase_if(role, isDigit);
    roles[{role, use.isLookup()}].push_back(weight);
  }
  const size_t each = (integers.weights.size() + mostProbes - 1) / mostProbes;
  const bool keepsRolesApart = roles.size() <= mostProbes;
  std::vector<std::vector<size_t>> probes;
  for (const auto& [role, weights] : roles) {
    for (const size_t weight : weights) {
      if (probes.empty() || probes.back().size() == each ||
          (keepsRolesApart && weight == weights.front()))
        probes.emplace_back();
      probes.back().push_back(weight);
    }
  }
  return probes;
}

}  // namespace

SearchSpace::Estimate WidthSpace::estimateOf(const Choices& widths) const {
  Estimate estimate{static_cast<double>(size_.of(widths))};
  for (const size_t width : widths) {
    estimate.rounds.push_back(width == kFourBits);
    estimate.rounds.push_back(width == kEightBits);
  }
  return estimate;
}

void WidthSpace::avoid(size_t rounding, Choices& widths) const {
  size_t& width = widths[rounding / kRoundingsPerWeight];
  width = std::min(std::max(width, (rounding % kRoundingsPerWeight) + 1), widest_);
}

double WidthSpace::sensitivityOf(size_t first, size_t end) {
  if (sensitivities_.empty()) measureSensitivities();
  const std::span some = std::span(sensitivities_).subspan(first, end - first);
  return std::accumulate(some.begin(), some.end(), 0.0);
}

void WidthSpace::measureSensitivities() {
  // The squared error of a weight is 256 times less with 8 bits, but that of its input remains.
  constexpr double kShareOfEightBits = 1.0 / 32;
  const Choices narrowest = narrowestWidths(integers_);
  const RoundedModel model = rounder_.eachAlone(narrowest);
  const std::vector<std::vector<size_t>> probes = probesFor(integers_, judge_.mostProbes());
  const std::vector<double> losses = judge_.lossesOf(probes, model.roundings());
  const auto noiseOf = [&](size_t weight) {
    constexpr double kLeast = 1e-12;
    return kLeast + std::pow(model.weights[weight].rounded.error, 2);
  };
  sensitivities_.resize(kRoundingsPerWeight * narrowest.size());
  for (size_t probe = 0; probe < probes.size(); ++probe) {
    double noise = 0;
    for (const size_t weight : probes[probe]) noise += noiseOf(weight);
    for (const size_t weight : probes[probe]) {
      const double loss = losses[probe] * noiseOf(weight) / noise;
      const size_t first = kRoundingsPerWeight * weight;
      sensitivities_[first + kEightBits] = loss * kShareOfEightBits;
      sensitivities_[first + narrowest[weight]] = loss;
    }
  }
}

Score WidthSpace::scoreOf(const Choices& widths) {
  return judge_.scoreOf((models_[widths] = rounder_.fittedInTurn(widths)).roundings());
}

}  // namespace pt2opt::precision
