#include "precision/integer/input_transform.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "precision/weight_rows.h"
#include "run/numbers.h"

namespace pt2opt::precision {
namespace {

using Rows = std::span<const float>;

/// The fast Walsh-Hadamard transform of each block, between two changes of sign. Without those,
/// what the features have in common, as after a GELU, would pile up in one. The Rudin-Shapiro
/// sequence spreads it evenly.
void rotate(std::vector<float>& rows, size_t block) {
  if (block == 1) return;
  std::vector<float> signs(block);
  for (size_t i = 0; i < block; ++i) signs[i] = std::popcount(i & (i >> 1U)) % 2 == 0 ? 1 : -1;
  const float norm = 1 / std::sqrt(static_cast<float>(block));
  std::vector<float> before(block);
  std::vector<float> after(block);
  for (float* part = rows.data(); part != rows.data() + rows.size(); part += block) {
    for (size_t i = 0; i < block; ++i) before[i] = part[i] * signs[i] * norm;
    // In this order of the butterflies each round is the same loop, which is vectorised.
    for (size_t round = 1; round < block; round *= 2, before.swap(after)) {
      const float* low = before.data();
      const float* high = low + (block / 2);
      float* pairs = after.data();
#pragma omp simd
      for (size_t i = 0; i < block / 2; ++i) {
        pairs[2 * i] = low[i] + high[i];
        pairs[(2 * i) + 1] = low[i] - high[i];
      }
    }
    for (size_t i = 0; i < block; ++i) part[i] = before[i] * signs[i];
  }
}

/// For each column, the mean of `term` over the rows.
template <class Term>
std::vector<float> columnMeans(Rows rows, size_t columns, Term term) {
  std::vector<double> sums(columns);
  for (size_t first = 0; first < rows.size(); first += columns) {
    for (size_t i = 0; i < columns; ++i) sums[i] += term(double{rows[first + i]}, i);
  }
  const double share = static_cast<double>(columns) / static_cast<double>(rows.size());
  std::vector<float> means;
  means.reserve(columns);
  for (const double sum : sums) means.push_back(static_cast<float>(sum * share));
  return means;
}

/// Gives each feature the same size in the inputs as in the weights. Its size in the inputs is the
/// mean of the fourth power, which feels rare peaks and yet is steadier than the largest value.
std::vector<float> smoothingFactors(Rows inputs, const std::vector<float>& norms,
                                    const std::vector<float>& means) {
  // In units of the largest number, no power overflows.
  const double inputUnit = largestMagnitude(inputs);
  const std::vector<float> ofInputs = columnMeans(inputs, means.size(), [&](double x, size_t i) {
    const double square = (x - means[i]) * (x - means[i]) / (inputUnit * inputUnit);
    return square * square;
  });
  const double typicalInput = typicalOf(ofInputs);
  const double typicalWeight = typicalOf(norms);
  std::vector<float> factors(means.size(), 1);
  if (typicalInput == 0 || typicalWeight == 0) return factors;
  for (size_t i = 0; i < factors.size(); ++i) {
    // A feature that was quiet in calibration may not stay so, and is never blown up.
    const double inInputs = std::max(std::pow(ofInputs[i] / typicalInput, 0.25), 1.0);
    const double inWeights = std::max(norms[i] / typicalWeight, 0.1);
    factors[i] = static_cast<float>(std::sqrt(inWeights / inInputs));
  }
  return factors;
}

/// A multiple of the squared error that rounding both factors leaves in their product. Each element
/// is off by a share of the largest in its row, and that error meets all of the other factor.
double noiseWith(const InputTransform& transform, Rows inputs, Rows weights, size_t columns) {
  const auto sumsOf = [&](const std::vector<float>& rows) {
    double peaks = 0;
    double squares = 0;
    for (size_t first = 0; first < rows.size(); first += columns)
      peaks += std::pow(largestMagnitude(Rows(rows).subspan(first, columns)), 2);
    for (const double number : rows) squares += number * number;
    return std::pair(peaks, squares);
  };
  const auto [inputPeaks, inputSquares] = sumsOf(transform.ofInputs(inputs));
  const auto [weightPeaks, weightSquares] = sumsOf(transform.ofWeights(weights));
  return (inputPeaks * weightSquares) + (weightPeaks * inputSquares);
}

}  // namespace

WeightSummary WeightSummary::of(const std::vector<Tensor>& matrices, int64_t sampleRows,
                                Backend& backend) {
  WeightSummary summary{.norms = std::vector<float>(columnsOf(matrices.front()))};
  for (const Tensor& matrix : matrices) summary.outputs += matrix.geometry.sizes[0];
  const int64_t step = 1 + (summary.outputs / sampleRows);
  for (const Tensor& matrix : matrices) {
    forEachSlabOfRows(matrix, [&](int64_t firstRow, const Tensor& slab) {
      const Datum floats = backend.cast({slab}, DType::Float32);
      const std::vector<float> norms =
          floatsIn(backend.apply("aten.linalg_vector_norm", {floats, 2, Dims{0}}), backend);
      std::ranges::transform(summary.norms, norms, summary.norms.begin(),
                             [](float a, float b) { return std::hypot(a, b); });
      const int64_t first = (step - (firstRow % step)) % step;
      const Datum some =
          backend.apply("aten.slice.Tensor", {floats, 0, first, summary.outputs, step});
      std::ranges::copy(floatsIn(some, backend), std::back_inserter(summary.rows));
    });
  }
  return summary;
}

int64_t InputTransform::blockFor(int64_t columns, int64_t outputs) {
  // A rotation costs as much as `block` more outputs in floats, or 8 times as many in int8. That is
  // to be a small share.
  constexpr uint64_t kOutputsPerFeature = 96;
  // MKL takes longer for a smaller block than this.
  constexpr int64_t kLeast = 16;
  constexpr int64_t kMost = 64;
  const auto affordable = static_cast<int64_t>(std::bit_floor(outputs / kOutputsPerFeature));
  return columns % kLeast == 0 ? std::gcd(columns, std::clamp(affordable, kLeast, kMost)) : 1;
}

InputTransform InputTransform::fittedTo(Rows inputs, const WeightSummary& weights, bool mayScale) {
  const int64_t columns = std::ssize(weights.norms);
  // How much less noise it takes to be worth the time.
  constexpr double kGainOfSmoothing = 1.2;
  constexpr double kGainOfRotation = 2;
  InputTransform smoothed{.means =
                              columnMeans(inputs, columns, [](double x, size_t) { return x; })};
  smoothed.factors = mayScale ? smoothingFactors(inputs, weights.norms, smoothed.means)
                              : std::vector<float>(columns, 1);
  InputTransform best;
  double least = INFINITY;
  for (const int64_t block : {int64_t{1}, blockFor(columns, weights.outputs)}) {
    for (InputTransform candidate : {InputTransform(), smoothed}) {
      candidate.block = block;
      const double noise = noiseWith(candidate, inputs, weights.rows, columns) *
                           (candidate.means.empty() ? 1 : kGainOfSmoothing) *
                           (block == 1 ? 1 : kGainOfRotation);
      if (noise < least) std::tie(best, least) = std::pair(candidate, noise);
    }
  }
  return best;
}

InputTransform InputTransform::scalingFor(Rows inputs, const std::vector<float>& norms) {
  constexpr float kWorthAProduct = 1.25;
  const std::vector<float> ones(norms.size(), 1);
  std::vector<float> factors =
      smoothingFactors(std::ssize(inputs) >= kLeastRows * std::ssize(norms) ? inputs : Rows(ones),
                       norms, std::vector<float>(norms.size()));
  const auto [least, most] = std::ranges::minmax(factors);
  return {.factors = most >= kWorthAProduct * least ? std::move(factors) : std::vector<float>()};
}

std::vector<float> InputTransform::ofInputs(Rows rows) const {
  std::vector<float> result(rows.begin(), rows.end());
  const std::vector<float> taken = means.empty() ? std::vector<float>(factors.size()) : means;
  for (size_t first = 0; !factors.empty() && first < rows.size(); first += factors.size()) {
#pragma omp simd
    for (size_t i = 0; i < factors.size(); ++i)
      result[first + i] = (rows[first + i] - taken[i]) * factors[i];
  }
  rotate(result, block);
  return result;
}

std::vector<float> InputTransform::ofWeights(Rows rows) const {
  std::vector<float> result(rows.begin(), rows.end());
  for (size_t first = 0; !factors.empty() && first < rows.size(); first += factors.size()) {
#pragma omp simd
    for (size_t i = 0; i < factors.size(); ++i) result[first + i] /= factors[i];
  }
  rotate(result, block);
  return result;
}

Tensor InputTransform::rotation() const {
  std::vector<float> matrix(block * block);
  for (int64_t i = 0; i < block; ++i) matrix[(i * block) + i] = 1;
  rotate(matrix, block);
  return matrixOf(matrix, block);
}

std::optional<Sensitivity> InputTransform::sensitivityOn(Rows rows, int64_t columns,
                                                         Backend& backend) const {
  InputMoments moments(InputMoments::kNarrowBand);
  moments.add(matrixOf(ofInputs(rows), columns), backend);
  return moments.sensitivity(backend);
}

std::string InputTransform::describe() const {
  return fmt::format("{}{}", factors.empty() ? "" : ", smoothed",
                     block == 1 ? "" : fmt::format(", rotated in blocks of {}", block));
}

}  // namespace pt2opt::precision
