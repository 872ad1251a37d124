#include "precision/integer/int_mm_calls.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ir/symbolic/algebra.h"
#include "ir/tensor/relayout.h"
#include "pass/image_calls.h"
#include "run/numbers.h"

namespace pt2opt::precision {
namespace {

/// The integer that stands for a peak.
int64_t stepsOf(bool isUnsigned) { return isUnsigned ? UINT8_MAX : INT8_MAX; }

Tensor vectorOf(const std::vector<float>& numbers) {
  return Tensor::fromBytes(DType::Float32, {std::ssize(numbers)}, bytesOfAll<float>(numbers));
}

/// A builder whose calls give tensors like `value`, but of `dtype`.
Builder giving(const Builder& b, DType dtype, const Value& value) {
  return b.withType(rowMajorType(dtype, value.tensorType()->sizes));
}

bool hasManyRows(const Value& input) {
  const std::optional<Geometry> geometry = input.tensorType()->geometry();
  return geometry && geometry->numel() >= 16 * geometry->sizes.back();
}

}  // namespace

Value& IntMmCalls::resultOf(const IntegerLayer& layer, const WeightUse& use) {
  if (use.isLookup()) return lookUp(layer, use);
  const Builder b(rewriter_, use.last());
  return use.isConvolution() ? convolution(b, layer, use) : linear(b, layer, use);
}

Value& IntMmCalls::lookUp(const IntegerLayer& layer, const WeightUse& use) {
  const RoundedWeight& weight = weightOf(layer);
  IntegerWeight stored{weight.grid, &table(layer, use), &scalesOver(1, layer, use)};
  if (weight.transform->block > 1) stored.rotation = &rotationOf(*weight.transform);
  return IntegerCalls(rewriter_, quantization_.scheme().target.integers).resultOf(use, stored);
}

Value& IntMmCalls::linear(const Builder& b, const IntegerLayer& layer, const WeightUse& use) {
  const RoundedWeight& weight = weightOf(layer);
  Rounded& input = inputs_[{layer.firstReader, true}];
  if (input.integers == nullptr)
    input = rounded(b, transformed(b, *weight.transform, use), {1}, false);

  // A vector goes into the call that scales. Any other bias is added at the end.
  Value* vector = nullptr;
  Value* other = use.layer.bias();
  if (!weight.rounded.offsets.empty()) {
    std::vector<float> sums = weight.rounded.offsets;
    if (layer.bias) {
      std::ranges::transform(sums, floatsIn({*layer.bias}, rewriter_.backend()), sums.begin(),
                             std::plus());
      other = nullptr;
    }
    vector = &storeBeside(use, "bias", vectorOf(sums), rewriter_, layer.sources);
  } else if (other != nullptr && other->rank() == 1) {
    std::swap(vector, other);
  }
  Value& floats = scaled(b, product(b, *input.integers, layer, use), input.peaks,
                         scalesOver(INT8_MAX, layer, use), vector);
  Value* result = &b.cast(floats, use.matrix.dtype);
  if (const size_t rank = use.input().rank(); rank != 2)
    result =
        &b.view(*result, batchSizesOf(b, use.input(), rank - 1, use.rows(), rewriter_.analysis()));
  return other != nullptr ? b.add(*result, *other) : *result;
}

Value& IntMmCalls::convolution(const Builder& b, const IntegerLayer& layer, const WeightUse& use) {
  const std::vector<Layer::Slide> slides = use.layer.slides();
  const TensorType& wanted = *use.layer.result().tensorType();
  const size_t rank = wanted.sizes.size();
  // Where a window is one pixel, each can have a peak of its own for one more pass. That is spent
  // where the sign takes a bit away.
  const bool isPerPixel =
      !layer.hasUnsignedInput && std::ranges::all_of(slides, &Layer::Slide::isPointwise);
  Rounded& input = inputs_[{layer.firstReader, isPerPixel}];
  if (input.integers == nullptr) {
    Dims sharing(isPerPixel ? 1 : rank - 1);
    std::iota(sharing.begin(), sharing.end(), rank - sharing.size());
    input =
        rounded(b, withChannelsLast(b, untracked(b, use.input())), sharing, layer.hasUnsignedInput);
  }

  Value& windows = windowsOf(b, *input.integers, slides, std::span(wanted.sizes).subspan(2));
  std::vector<SymInt> sizes(windows.sizes().begin(),
                            windows.sizes().begin() + static_cast<int64_t>(rank) - 1);
  Value& rows =
      b.withType(rowMajorType(windows.tensorType()->dtype, {productOf(sizes), {use.columns()}}))
          .view(windows, Dims{-1, use.columns()});
  Value& flat = product(b, rows, layer, use);
  sizes.push_back({use.rows()});
  Value& sums =
      b.withType(rowMajorType(DType::Int32, sizes))
          .view(flat, batchSizesOf(b, windows, rank - 1, use.rows(), rewriter_.analysis()));

  Value& scales = scalesOver(stepsOf(layer.hasUnsignedInput), layer, use);
  Value& image = withChannelsSecond(
      b, isPerPixel ? scaled(b, sums, input.peaks, scales, use.layer.bias())
                    : scaled(b, sums, nullptr, b.mul(*input.peaks, scales), use.layer.bias()));
  if (rewriter_.analysis().deriver().agreeInStrides(*image.tensorType(), wanted)) return image;
  return giving(b, DType::Float32, image).rowMajorCopy(image);
}

/// The input of a linear layer, as a matrix of float32.
Value& IntMmCalls::transformed(const Builder& b, const InputTransform& transform,
                               const WeightUse& use) {
  Value* x = &b.cast(untracked(b, use.input()), DType::Float32);
  if (!transform.means.empty()) {
    auto& [addends, factors] = smoothings_[&transform];
    if (addends == nullptr) {
      std::vector<float> products(transform.means.size());
      std::ranges::transform(transform.means, transform.factors, products.begin(),
                             [](float mean, float factor) { return -mean * factor; });
      addends = &storeBeside(use, "input_addends", vectorOf(products), rewriter_);
      factors = &storeBeside(use, "input_factors", vectorOf(transform.factors), rewriter_);
    }
    x = &b.call("aten.addcmul", {*addends, *x, *factors});
  }
  if (transform.block > 1)
    x = &b.call("aten.mm", {b.reshape(*x, Dims{-1, transform.block}), rotationOf(transform)});
  const bool isMatrix = x->rank() == 2 && x->sizes().back().is(use.columns());
  return isMatrix ? *x : b.reshape(*x, Dims{-1, use.columns()});
}

/// The elements along the dimensions `sharing` have one peak.
///
/// A float around 1.5 * 2^23 has no fraction. So adding that rounds a number, and leaves the
/// integer in the lowest bits, from where a cast takes it. That is two passes, where dividing,
/// rounding and casting are three. A peak of 0 gives arbitrary integers, which that same peak then
/// scales to 0.
IntMmCalls::Rounded IntMmCalls::rounded(const Builder& b, Value& floats, const Dims& sharing,
                                        bool isUnsigned) {
  // It is a whole row, as PyTorch vectorises a call only if at most one operand repeats along that.
  const int64_t width = floats.sizes().back().value;
  Value& rounder = constant(fmt::format("rounder_{}", width),
                            [&] { return vectorOf(std::vector(width, 0x1.8p23F)); });
  const Builder like = b.withFallback(rowMajorType(DType::Float32, floats.tensorType()->sizes));
  std::vector<SymInt> sizes = floats.tensorType()->sizes;
  for (const int64_t dim : sharing) sizes[dim] = {1};
  Value& peaks = b.withType(rowMajorType(DType::Float32, sizes))
                     .call("aten.amax",
                           {isUnsigned ? floats : like.call("aten.abs", {floats}), sharing, true});
  Value& shifted =
      like.call("aten.addcdiv", {rounder, floats, peaks}, {{"value", stepsOf(isUnsigned)}});
  TensorType type = *shifted.tensorType();
  type.dtype = DType::Int32;
  Value& bits = b.withType(type).call("aten.view.dtype", {shifted, DType::Int32});
  // `_int_mm` goes by the stride of a dimension of size 1 too, and this makes that the usual one.
  const DType dtype = isUnsigned ? DType::UInt8 : DType::Int8;
  return {&giving(b, dtype, bits)
               .call("aten._to_copy", {bits},
                     {{"dtype", dtype}, {"memory_format", MemoryFormat::Contiguous}}),
          &peaks};
}

/// Rounding has no gradient, and autograd would take time to record the rest.
Value& IntMmCalls::untracked(const Builder& b, Value& value) {
  if (!rewriter_.analysis().mayBeTracked(value)) return value;
  TensorType type = *value.tensorType();
  type.requiresGrad = false;
  return b.withType(type).call("aten.detach", {value});
}

Value& IntMmCalls::product(const Builder& b, Value& rows, const IntegerLayer& layer,
                           const WeightUse& use) {
  return b.withType(rowMajorType(DType::Int32, {rows.sizes().front(), {use.rows()}}))
      .call("aten._int_mm", {rows, factor(b, layer, use)});
}

/// `bias + sums * peaks * scales` in float32. `peaks` and `bias` may be null.
Value& IntMmCalls::scaled(const Builder& b, Value& sums, Value* peaks, Value& scales, Value* bias) {
  // Given integers, a call first copies them into floats. For a large tensor it pays to convert
  // them where they lie, in the cache, though that takes two more calls.
  constexpr int64_t kLeastInPlace = 100'000;
  const std::optional<Geometry> example = sums.tensorType()->exampleGeometry();
  const bool isInPlace = rewriter_.program().origin.isTraining() && example &&
                         (example->numel() >= kLeastInPlace || !sums.tensorType()->geometry());
  const Builder like = giving(b, DType::Float32, sums);
  Value* result = &sums;
  if (isInPlace)
    result = &like.call("aten.copy_", {like.call("aten.view.dtype", {sums, DType::Float32}), sums});
  const std::string multiply = isInPlace ? "aten.mul_.Tensor" : "aten.mul.Tensor";
  if (peaks != nullptr) result = &like.call(multiply, {*result, *peaks});
  return bias != nullptr ? like.call("aten.addcmul", {*bias, *result, scales})
                         : like.call(multiply, {*result, scales});
}

/// The integers as an embedding needs them, with a row for each index.
Value& IntMmCalls::table(const IntegerLayer& layer, const WeightUse& use) {
  Value*& stored = integers_[layer.weight];
  if (stored == nullptr)
    stored = &storeBeside(use, "integers", weightOf(layer).rounded.integers, rewriter_);
  return *stored;
}

/// The integers as [features, outputs], where the features of a window are its taps and then its
/// channels.
Value& IntMmCalls::factor(const Builder& b, const IntegerLayer& layer, const WeightUse& use) {
  const RoundedWeight& weight = weightOf(layer);
  const auto isLookup = [&](size_t other) { return quantization_.layers()[other].use.isLookup(); };
  if (std::ranges::any_of(weight.layers, isLookup)) return b.permute(table(layer, use), {1, 0});
  Value*& stored = integers_[layer.weight];
  if (stored != nullptr) return *stored;

  Tensor matrix = weight.rounded.integers;
  if (use.isConvolution()) {
    // oneDNN repacks a row-major matrix a little faster.
    const Dims& sizes = matrix.geometry.sizes;
    Dims strides = {1, use.rows()};
    strides.resize(sizes.size());
    for (int64_t dim = std::ssize(sizes) - 1, stride = sizes[0] * sizes[1]; dim > 1;
         stride *= sizes[dim--])
      strides[dim] = stride;
    matrix = withStrides(matrix, strides);
    matrix.geometry = Geometry::contiguous({use.columns(), use.rows()});
  } else if (hasManyRows(use.input())) {
    matrix = withStrides(matrix, {1, use.rows()});
    matrix.geometry = Geometry::contiguous({use.columns(), use.rows()});
  } else {
    // It reads this one as it lies for a single token, which is three times as fast.
    matrix.geometry = {{use.columns(), use.rows()}, {1, use.columns()}};
  }
  return *(stored = &storeBeside(use, "integers", matrix, rewriter_));
}

/// The scales of the weight's rows, divided by `steps`.
Value& IntMmCalls::scalesOver(int64_t steps, const IntegerLayer& layer, const WeightUse& use) {
  Value*& stored = scales_[{layer.weight, steps}];
  if (stored != nullptr) return *stored;
  std::vector<float> scales = floatsIn({weightOf(layer).rounded.scales}, rewriter_.backend());
  for (float& scale : scales) scale /= static_cast<float>(steps);
  return *(stored = &storeBeside(use, "scales", vectorOf(scales), rewriter_));
}

Value& IntMmCalls::rotationOf(const InputTransform& transform) {
  return constant(fmt::format("{}{}", kRotationName, transform.block),
                  [&] { return transform.rotation(); });
}

Value& IntMmCalls::constant(const std::string& name, FunctionRef<Tensor()> make) {
  Value*& stored = constants_[name];
  if (stored == nullptr) stored = &rewriter_.store({.kind = InputKind::Constant}, name, make(), {});
  return *stored;
}

}  // namespace pt2opt::precision
