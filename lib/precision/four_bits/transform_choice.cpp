#include "precision/four_bits/transform_choice.h"

#include <random>

#include "precision/four_bits/simulation.h"
#include "run/numbers.h"

namespace pt2opt::precision {
namespace {

/// A rotation costs 32 products in floats for each feature, which narrow layers would feel.
int64_t rotationBlockFor(int64_t outputs) {
  constexpr int64_t kBlock = 32;
  return outputs >= 4 * kBlock ? kBlock : 1;
}

/// Some of the rows, evenly spaced. With too few to go by, it makes up features of one size.
Tensor trialInputsFrom(std::span<const float> inputs, int64_t columns) {
  constexpr int64_t kRows = 64;
  const int64_t count = std::ssize(inputs) / columns;
  std::vector<float> rows;
  if (count < InputTransform::kLeastRows) {
    std::minstd_rand
        random;  // NOLINT(bugprone-random-generator-seed): a build has to be repeatable.
    constexpr float kHalfRange = std::minstd_rand::max() / 2.0;
    while (std::ssize(rows) < InputTransform::kLeastRows * columns)
      rows.push_back((static_cast<float>(random()) / kHalfRange) - 1);
  } else {
    for (int64_t row = count - 1; row >= 0; row -= 1 + (count / kRows))
      std::ranges::copy(inputs.subspan(row * columns, columns), std::back_inserter(rows));
  }
  return matrixOf(rows, columns);
}

}  // namespace

InputTransform transformFor(std::span<const float> inputs, const WeightSummary& weights, Grid grid,
                            Backend& backend) {
  const int64_t columns = std::ssize(weights.norms);
  const Tensor trial = trialInputsFrom(inputs, columns);
  const Datum exact = backend.apply("aten.linear", {trial, matrixOf(weights.rows, columns)});
  const auto errorWith = [&](const InputTransform& transform) {
    std::vector<float> rounded = transform.ofWeights(weights.rows);
    roundToNearest(rounded, grid);
    const Datum results = backend.apply(
        "aten.linear", {asRoundedInputs({trial}, transform, backend), matrixOf(rounded, columns)});
    return floatsIn(backend.apply("aten.dist", {results, exact}), backend).front();
  };

  const InputTransform smoothed = InputTransform::scalingFor(inputs, weights.norms);
  InputTransform best = smoothed;
  best.block = rotationBlockFor(weights.outputs);
  // The sample is small, and knows nothing of what calibration goes on to gain.
  constexpr float kClearlyLess = 0.8F;
  float least = kClearlyLess * errorWith(best);
  for (const InputTransform& simpler : {smoothed, InputTransform()}) {
    if (const float error = errorWith(simpler); error < least)
      std::tie(best, least) = std::pair(simpler, error);
  }
  return best;
}

}  // namespace pt2opt::precision
