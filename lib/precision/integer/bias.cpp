#include "precision/integer/bias.h"

#include <algorithm>
#include <cmath>

#include "precision/weight_rows.h"
#include "run/numbers.h"

namespace pt2opt::precision {

void makeRoomForBias(std::vector<float>& leastScales, const Tensor& bias, const Histogram& input,
                     Backend& backend) {
  constexpr double kMostSteps = 0x1p24;
  if (!input.hasRange()) return;
  const double inputScale = (input.most() - input.least()) / UINT8_MAX;
  const Reals numbers(backend, bias);
  leastScales.resize(numbers.all().size());
  for (size_t row = 0; row < leastScales.size(); ++row) {
    const double least = std::abs(numbers.all()[row]) / (inputScale * kMostSteps);
    leastScales[row] = std::max(leastScales[row], static_cast<float>(least));
  }
}

void fitBias(IntegerLayer& layer, const RoundedMatrix& weight, const std::vector<float>& means,
             Backend& backend) {
  const int64_t rows = layer.use.rows();
  const int64_t columns = layer.use.columns();
  const Reals scales(backend, weight.scales);
  const Reals given(
      backend, layer.bias.value_or(Tensor::blank(DType::Float32, Geometry::contiguous({rows}))));
  std::vector<float> corrected(given.all().begin(), given.all().end());

  const auto correct = [&](int64_t firstRow, std::span<const float> block) {
    const std::string integers =
        weight.integers.storage->peek(firstRow * columns, std::ssize(block));
    for (int64_t at = 0, row = firstRow; at < std::ssize(block); at += columns, ++row) {
      const float* ofGroup = &means[row / (rows / layer.use.layer.groups()) * columns];
      const auto scale = static_cast<float>(scales.all()[row]);
      float shift = 0;
      for (int64_t i = 0; i < columns; ++i)
        shift += (block[at + i] - (scale * static_cast<int8_t>(integers[at + i]))) * ofGroup[i];
      corrected[row] += shift;
    }
  };
  if (!means.empty()) forEachBlockOfRows(layer.use.matrix, backend, correct);
  layer.correctedBias = vectorOf(corrected);

  // The rest of the range is for the sum of the products, or for an input that is widened to int16.
  constexpr double kMostSteps = 0x1p29;
  for (int64_t row = 0; row < rows; ++row) {
    const double bias = std::max<double>(std::abs(corrected[row]), std::abs(given.all()[row]));
    layer.leastInputScale =
        std::max(layer.leastInputScale, bias / (scales.all()[row] * kMostSteps));
  }
  layer.largestWeightScale = std::ranges::max(scales.all());
}

IntegerBias roundBias(const Tensor& bias, const Tensor& weightScales, double inputScale,
                      Backend& backend) {
  const Reals numbers(backend, bias);
  const Reals ofWeight(backend, weightScales);
  std::vector<int32_t> integers;
  std::vector<float> scales;
  for (size_t row = 0; row < numbers.all().size(); ++row) {
    scales.push_back(static_cast<float>(inputScale * ofWeight.all()[row]));
    integers.push_back(static_cast<int32_t>(std::lround(numbers.all()[row] / scales.back())));
  }
  const Dims sizes = {std::ssize(scales)};
  return {Tensor::fromBytes(DType::Int32, sizes, bytesOfAll<int32_t>(integers)),
          Tensor::fromBytes(DType::Float32, sizes, bytesOfAll<float>(scales))};
}

}  // namespace pt2opt::precision
