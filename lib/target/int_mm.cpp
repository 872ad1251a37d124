#include "target/int_mm.h"

#include <fmt/format.h>

#include <algorithm>

namespace pt2opt {
namespace {

/// Compares estimates of the two times, in the multiply-adds that oneDNN does in float32 meanwhile.
/// The rates are those of one core of an AMD EPYC, where one of those takes 0.01 ns.
bool isFasterInIntegers(const std::vector<Layer::Slide>& slides, const Geometry& image,
                        const Geometry& weight, const Geometry& result) {
  constexpr double kIntegerProduct = 0.23;
  constexpr double kQuantizingAnInput = 27;
  constexpr double kScalingAResult = 12;
  constexpr double kTransposingAnElement = 60;
  constexpr double kCopyingAByte = 5;
  constexpr double kStartingACopy = 500;
  /// oneDNN lays a float weight out anew in each call.
  constexpr double kReorderingAWeight = 20;
  /// It also copies the pixels out that a strided 1x1 kernel reads.
  constexpr double kGatheringAnInput = 50;
  constexpr double kFurtherCalls = 2e6;

  const auto weights = static_cast<double>(weight.numel());
  const auto results = static_cast<double>(result.numel());
  const double products = results * weights / static_cast<double>(weight.sizes[0]);
  double cost = (kIntegerProduct * products) + (kScalingAResult * results) +
                (kQuantizingAnInput * static_cast<double>(image.numel())) + kFurtherCalls;
  for (const Geometry* one : {&image, &result}) {
    if (one->sizes[1] > 1 && one->strides[1] != 1)
      cost += kTransposingAnElement * static_cast<double>(one->numel());
  }
  if (!std::ranges::all_of(slides, &Layer::Slide::isPointwise)) {
    // The channels of a pixel lie side by side, and so do those of its neighbours in a row.
    const int64_t run = weight.sizes[1] * (slides.back().dilation == 1 ? slides.back().taps : 1);
    const double windowBytes = products / static_cast<double>(weight.sizes[0]);
    cost += windowBytes * (kCopyingAByte + (kStartingACopy / static_cast<double>(run)));
  }
  const auto skips = [](const Layer::Slide& slide) { return slide.taps == 1 && slide.stride > 1; };
  const double gathered =
      std::ranges::any_of(slides, skips) ? static_cast<double>(image.numel()) : 0;
  return cost < products + (kReorderingAWeight * weights) + (kGatheringAnInput * gathered);
}

Obstacle whyNotOnWindows(const Layer& layer, const Tensor& weight) {
  if (weight.dtype != DType::Float32)
    return {Reason::Unsupported, "it is a convolution in " + nameOf(weight.dtype)};
  if (layer.groups() != 1) return {Reason::Slower, "it is a convolution with groups"};
  const std::vector<Layer::Slide> slides = layer.slides();
  if (slides.empty())
    return {Reason::Unsupported, "it is transposed, or computes its strides or its padding"};
  if (layer.input()->rank() != slides.size() + 2 || layer.result().rank() != slides.size() + 2)
    return {Reason::Unsupported, "it is a convolution without a batch dimension"};
  const std::optional<Geometry> image = layer.input()->tensorType()->exampleGeometry();
  const std::optional<Geometry> result = layer.result().tensorType()->exampleGeometry();
  if (!image || !result)
    return {Reason::Unsupported, "it is a convolution whose size depends on data"};
  if (!isFasterInIntegers(slides, *image, weight.geometry, *result))
    return {Reason::Slower, "it is a convolution with too few channels or pixels"};
  return {};
}

}  // namespace

Obstacle whyNotIntMm(const Layer& layer, const Tensor& matrix) {
  // With fewer, rounding the input and scaling the result take longer than the product in floats.
  constexpr int64_t kLeastFeatures = 16;
  // A sum of more products of 255 and -128 could overflow int32.
  constexpr int64_t kMostFeatures = 65'536;
  // Elsewhere the operator takes only some sizes.
  if (const Device& device = layer.input()->tensorType()->device; device.type != "cpu")
    return {Reason::Unsupported, "it runs on " + device.type};
  const int64_t features = matrix.geometry.numel() / matrix.geometry.sizes[0];
  if (features > kMostFeatures)
    return {Reason::Unsupported,
            fmt::format("a sum of {} products could overflow int32", features)};
  if (layer.kind() == Layer::Kind::Convolution) return whyNotOnWindows(layer, matrix);
  if (features < kLeastFeatures)
    return {Reason::Slower, fmt::format("it has fewer than {} input features", kLeastFeatures)};
  return {};
}

bool fitsIntMmOfCuda(const Node& call) {
  const Value* rows = call.self();
  const Value* matrix = call.passed("mat2").value();
  if (rows == nullptr || matrix == nullptr || rows->rank() != 2) return true;
  const auto isUneven = [](const SymInt& size) { return !size.expr && size.value % 8 != 0; };
  const SymInt& count = rows->sizes().front();
  return rows->tensorType()->dtype == DType::Int8 && (count.expr || count.value > 16) &&
         std::ranges::none_of(matrix->sizes(), isUneven);
}

}  // namespace pt2opt
