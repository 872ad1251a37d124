#include "precision/integer/int_mm_weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/tensor/relayout.h"
#include "run/numbers.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// The rows of row-major matrices of bytes, one matrix after the other. They are not read until it
/// is.
Tensor stacked(const std::vector<Tensor>& matrices) {
  Tensor all = matrices.front();
  if (matrices.size() == 1) return all;
  for (const Tensor& more : std::span(matrices).subspan(1))
    all.geometry.sizes[0] += more.geometry.sizes[0];
  all.storage = lazyStorage(all.bytes(), [matrices] {
    std::string bytes;
    for (const Tensor& matrix : matrices) bytes += matrix.storage->read().view();
    return Bytes::copyOf(bytes);
  });
  return all;
}

/// For [outputs, channels, taps...], the strides that put the outputs innermost, and then the
/// channels.
Dims stridesWithOutputsInnermost(const Dims& sizes) {
  Dims strides(sizes.size());
  strides[0] = 1;
  strides[1] = sizes[0];
  int64_t stride = sizes[0] * sizes[1];
  for (size_t dim = sizes.size() - 1; dim > 1; stride *= sizes[dim--]) strides[dim] = stride;
  return strides;
}

bool mayGetFewRows(const WeightUse& use) {
  constexpr int64_t kFew = 16;
  const std::optional<Geometry> input = use.input().tensorType()->geometry();
  return use.isLinear() && (!input || input->numel() < kFew * use.columns());
}

}  // namespace

Value& IntMmWeights::table(const IntegerLayer& layer, const WeightUse& use) {
  Value*& stored = integers_[layer.weight];
  if (stored == nullptr) stored = &store(use, "integers", weights_[layer.weight].rounded.integers);
  return *stored;
}

Value& IntMmWeights::matrix(const std::vector<const IntegerLayer*>& layers, const WeightUse& use) {
  Value*& stored = integers_[layers.front()->weight];
  if (stored != nullptr) return *stored;
  std::vector<Tensor> parts;
  std::vector<Sources> sources;
  for (const IntegerLayer* layer : layers) {
    parts.push_back(weights_[layer->weight].rounded.integers);
    sources.push_back(layer->weightSources);
  }
  Tensor all = stacked(parts);
  const Dims sizes = {use.columns(), all.geometry.sizes[0]};
  // oneDNN repacks a row-major matrix a little faster. But for a single token it reads a
  // column-major one as it lies, which is three times as fast.
  if (mayGetFewRows(use)) {
    all.geometry = {sizes, {1, use.columns()}};
  } else {
    all = withStrides(all, stridesWithOutputsInnermost(all.geometry.sizes));
    all.geometry = Geometry::contiguous(sizes);
  }
  return *(stored = &store(use, layers.size() == 1 ? "integers" : "joined_integers", all,
                           unite(sources)));
}

Value& IntMmWeights::scales(const IntegerLayer& layer, const WeightUse& use, int64_t steps,
                            size_t rank) {
  Value*& stored = scales_[{layer.weight, steps, rank}];
  if (stored != nullptr) return *stored;
  std::vector<float> scales =
      floatsIn({weights_[layer.weight].rounded.scales}, rewriter_.backend());
  for (float& scale : scales) scale /= static_cast<float>(steps);
  Dims sizes(rank, 1);
  sizes.back() = use.rows();
  return *(stored = &store(use, "scales",
                           Tensor::fromBytes(DType::Float32, sizes, bytesOfAll<float>(scales))));
}

Value& IntMmWeights::bias(const IntegerLayer& layer, const WeightUse& use) {
  std::vector<float> sums = weights_[layer.weight].rounded.offsets;
  if (layer.bias)
    std::ranges::transform(sums, floatsIn({*layer.bias}, rewriter_.backend()), sums.begin(),
                           std::plus());
  return store(use, "bias", vectorOf(sums), layer.sources);
}

IntMmWeights::Smoothing IntMmWeights::smoothing(const InputTransform& transform,
                                                const WeightUse& use) {
  Smoothing& stored = smoothings_[&transform];
  if (stored.factors != nullptr) return stored;
  std::vector<float> addends(transform.means.size());
  std::ranges::transform(transform.means, transform.factors, addends.begin(),
                         [](float mean, float factor) { return -mean * factor; });
  return stored = {&store(use, "input_factors", vectorOf(transform.factors)),
                   &store(use, "input_addends", vectorOf(addends))};
}

Value& IntMmWeights::rotation(const InputTransform& transform) {
  return constant(transform.nameOfRotation(), [&] { return transform.rotation(); });
}

Value& IntMmWeights::filled(const std::string& name, const Dims& sizes, float number) {
  return constant(fmt::format("{}_{}", name, fmt::join(sizes, "x")), [&] {
    return Tensor::fromBytes(DType::Float32, sizes,
                             bytesOfAll<float>(std::vector(sizes.front(), number)));
  });
}

Value& IntMmWeights::store(const WeightUse& use, std::string_view suffix, Tensor tensor,
                           const Sources& sources) {
  tensor.device = use.stored->tensorType()->device;
  const std::string stem =
      fmt::format("{}_{}", replaceAll(use.stored->spec()->fqn, ".", "_"), suffix);
  return rewriter_.store(use.specOfIntegers(), stem, std::move(tensor),
                         sources ? sources : rewriter_.sourcesOf(*use.stored));
}

Value& IntMmWeights::constant(const std::string& name, FunctionRef<Tensor()> make) {
  Value*& stored = constants_[name];
  if (stored == nullptr) stored = &rewriter_.store({.kind = InputKind::Constant}, name, make(), {});
  return *stored;
}

}  // namespace pt2opt::precision
