#include "precision/integer/int_mm_calls.h"

#include <algorithm>
#include <numeric>

#include "ir/symbolic/algebra.h"
#include "pass/image_calls.h"
#include "precision/integer/integer_calls.h"

namespace pt2opt::precision {
namespace {

/// The integer that stands for a peak.
int64_t stepsOf(bool isUnsigned) { return isUnsigned ? UINT8_MAX : INT8_MAX; }

/// A builder whose calls give new tensors with the sizes of `value`.
Builder giving(const Builder& b, DType dtype, const Value& value) {
  return b.withType(rowMajorType(dtype, value.tensorType()->sizes));
}

Value& product(const Builder& b, Value& rows, Value& matrix) {
  return b.withType(rowMajorType(DType::Int32, {rows.sizes().front(), matrix.sizes().back()}))
      .call("aten._int_mm", {rows, matrix});
}

/// Whether only the last two dimensions may be longer than 1. Broadcasting then gives a matrix the
/// others back, which saves a view.
bool isOneMatrix(const Value& input, const Analysis& analysis) {
  return input.rank() >= 2 && analysis.trustIn(input) >= Trust::Sizes &&
         std::ranges::all_of(input.sizes().first(input.rank() - 2),
                             [](const SymInt& size) { return size.is(1); });
}

/// The sizes of the elements that lie side by side: the channels, or in a row-major image the
/// pixels of a row, if their number is fixed.
Dims innermostRowOf(const Value& floats, const Analysis& analysis) {
  const TensorType& type = *floats.tensorType();
  const size_t rank = type.sizes.size();
  if (rank > 2 && analysis.trustIn(floats) >= Trust::Sizes && !type.strides.back().is(1) &&
      type.strides[rank - 2].is(1) && !type.sizes[rank - 2].expr)
    return {type.sizes[rank - 2].value, 1};
  return {type.sizes.back().value};
}

/// `bias` may be null.
Value& scaled(const Builder& b, Value& sums, Value& scales, Value* bias) {
  std::vector<SymInt> sizes = sums.tensorType()->sizes;
  if (scales.rank() > sizes.size()) sizes.insert(sizes.begin(), scales.rank() - sizes.size(), {1});
  const Builder like = b.withType(rowMajorType(DType::Float32, sizes));
  return bias != nullptr ? like.call("aten.addcmul", {*bias, sums, scales})
                         : like.mul(sums, scales);
}

}  // namespace

IntMmCalls::IntMmCalls(Rewriter& rewriter, const Quantization& quantization,
                       const IntegerPlan& plan)
    : rewriter_(rewriter), quantization_(quantization) {
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    const IntegerLayer& layer = quantization.layers()[i];
    if (plan.layers[i] != Arithmetic::Float && isJoinable(layer))
      joined_[layer.firstReader].push_back(&layer);
  }
}

Value& IntMmCalls::resultOf(const IntegerLayer& layer, const WeightUse& use) {
  if (use.isLookup()) return lookUp(layer, use);
  const Builder b(rewriter_, use.last());
  return use.isConvolution() ? convolution(b, layer, use) : linear(b, layer, use);
}

Value& IntMmCalls::lookUp(const IntegerLayer& layer, const WeightUse& use) {
  const RoundedWeight& weight = weightOf(layer);
  IntegerWeight stored{weight.grid, &weights_.table(layer, use), &weights_.scales(layer, use, 1)};
  if (weight.transform->block > 1) stored.rotation = &weights_.rotation(*weight.transform);
  return IntegerCalls(rewriter_, quantization_.scheme().target.integers).resultOf(use, stored);
}

Value& IntMmCalls::linear(const Builder& b, const IntegerLayer& layer, const WeightUse& use) {
  if (!products_.contains(&layer)) multiply(b, layer, use);
  // A vector goes into the call that scales. Any other bias is added at the end.
  Value* vector = nullptr;
  Value* other = use.layer.bias();
  if (!weightOf(layer).transform->means.empty()) {
    vector = &weights_.bias(layer, use);
    if (layer.bias) other = nullptr;
  } else if (other != nullptr && other->rank() == 1) {
    std::swap(vector, other);
  }
  Value& sums = *products_.at(&layer);
  Value& scales = weights_.scales(layer, use, stepsOf(layer.hasUnsignedInput),
                                  sums.rank() < use.input().rank() ? use.input().rank() : 1);
  Value& result = b.cast(scaled(b, sums, scales, vector), use.matrix.dtype);
  return other != nullptr ? b.add(result, *other) : result;
}

/// Fills in the products of the layer, and of those that are joined with it.
void IntMmCalls::multiply(const Builder& b, const IntegerLayer& layer, const WeightUse& use) {
  const RoundedWeight& weight = weightOf(layer);
  Rounded& input = inputs_[{layer.firstReader, layer.hasUnsignedInput, true}];
  if (input.integers == nullptr)
    input = rounded(b, transformed(b, *weight.transform, use), {1}, layer.hasUnsignedInput);

  const std::vector layers =
      isJoinable(layer) ? joined_.at(layer.firstReader) : std::vector{&layer};
  const auto isLookup = [&](size_t other) { return quantization_.layers()[other].use.isLookup(); };
  Value& matrix = std::ranges::any_of(weight.layers, isLookup)
                      ? b.permute(weights_.table(layer, use), {1, 0})
                      : weights_.matrix(layers, use);
  Value* all = &inFloats(b, product(b, *input.integers, matrix), input.peaks);
  if (const size_t rank = use.input().rank();
      rank != 2 && !isOneMatrix(use.input(), rewriter_.analysis())) {
    all = &b.view(*all, batchSizesOf(b, use.input(), rank - 1, matrix.sizes().back().value,
                                     rewriter_.analysis()));
  }
  products_[&layer] = all;
  if (layers.size() == 1) return;
  Dims widths;
  for (const IntegerLayer* one : layers) widths.push_back(one->use.rows());
  const Node& parts = b.create("aten.split_with_sizes", {*all, widths, -1});
  for (size_t i = 0; i < layers.size(); ++i) products_[layers[i]] = parts.results()[i].get();
}

Value& IntMmCalls::convolution(const Builder& b, const IntegerLayer& layer, const WeightUse& use) {
  const std::vector<Layer::Slide> slides = use.layer.slides();
  const TensorType& wanted = *use.layer.result().tensorType();
  const size_t rank = wanted.sizes.size();
  // Where a window is one pixel, each can have a peak of its own for one more pass. That is spent
  // where the sign takes a bit away.
  const bool isPerPixel =
      !layer.hasUnsignedInput && std::ranges::all_of(slides, &Layer::Slide::isPointwise);
  Rounded& input = inputs_[{layer.firstReader, layer.hasUnsignedInput, isPerPixel}];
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
  Value& flat = product(b, rows, weights_.matrix({&layer}, use));
  sizes.push_back({use.rows()});
  Value& sums =
      b.withType(rowMajorType(DType::Int32, sizes))
          .view(flat, batchSizesOf(b, windows, rank - 1, use.rows(), rewriter_.analysis()));

  Value& scales = weights_.scales(layer, use, stepsOf(layer.hasUnsignedInput));
  Value& floats = inFloats(b, sums, isPerPixel ? input.peaks : nullptr);
  Value& image = withChannelsSecond(
      b, scaled(b, floats, isPerPixel ? scales : b.mul(*input.peaks, scales), use.layer.bias()));
  if (rewriter_.analysis().deriver().agreeInStrides(*image.tensorType(), wanted)) return image;
  return giving(b, DType::Float32, image).rowMajorCopy(image);
}

/// The input of a linear layer, as a matrix of float32.
Value& IntMmCalls::transformed(const Builder& b, const InputTransform& transform,
                               const WeightUse& use) {
  Value* x = &b.cast(untracked(b, use.input()), DType::Float32);
  if (!transform.means.empty()) {
    const auto [factors, addends] = weights_.smoothing(transform, use);
    x = &b.call("aten.addcmul", {*addends, *x, *factors});
  }
  if (transform.block > 1)
    x = &b.call("aten.mm",
                {b.reshape(*x, Dims{-1, transform.block}), weights_.rotation(transform)});
  const bool isMatrix = x->rank() == 2 && x->sizes().back().is(use.columns());
  return isMatrix ? *x
                  : b.call(transform.block > 1 ? "aten.view" : "aten.reshape",
                           {*x, Dims{-1, use.columns()}});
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
  Value& rounder =
      weights_.filled("rounder", innermostRowOf(floats, rewriter_.analysis()), 0x1.8p23F);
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

/// `sums * peaks`, or without `peaks` something that a call in floats can take for `sums`.
///
/// Given integers, such a call first copies them into floats. For a large tensor it pays to convert
/// them where they lie, in the cache, though that takes two more calls.
Value& IntMmCalls::inFloats(const Builder& b, Value& sums, Value* peaks) {
  constexpr int64_t kLeastInPlace = 100'000;
  const std::optional<Geometry> fixed = sums.tensorType()->geometry();
  const Builder like = giving(b, DType::Float32, sums);
  if (!rewriter_.program().origin.isTraining() || (fixed && fixed->numel() < kLeastInPlace))
    return peaks != nullptr ? like.mul(sums, *peaks) : sums;
  Value& floats =
      like.call("aten.copy_", {like.call("aten.view.dtype", {sums, DType::Float32}), sums});
  return peaks != nullptr ? like.call("aten.mul_.Tensor", {floats, *peaks}) : floats;
}

}  // namespace pt2opt::precision
