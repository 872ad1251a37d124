#include "precision/four_bits/simulation.h"

#include <algorithm>

#include "run/numbers.h"

namespace pt2opt::precision {
namespace {

std::vector<Layer> allLayersOf(const IntegerLayers& integers) {
  std::vector<Layer> layers;
  for (const IntegerLayer& layer : integers.layers) layers.push_back(layer.use.layer);
  return layers;
}

/// The layers of each set. A set that meets several inputs has no one place in the graph, and so
/// gets none.
std::vector<std::vector<Layer>> groupsOf(const std::vector<std::vector<size_t>>& sets,
                                         const IntegerLayers& integers) {
  std::vector<std::vector<Layer>> groups;
  for (const std::vector<size_t>& set : sets) {
    std::vector<Layer>& group = groups.emplace_back();
    bool hasOneInput = true;
    for (const size_t weight : set) {
      for (const size_t layer : integers.weights[weight].layers) {
        const WeightUse& use = integers.layers[layer].use;
        hasOneInput &= &use.input() == &integers.firstUseOf(set.front()).input();
        group.push_back(use.layer);
      }
    }
    if (!hasOneInput) group.clear();
  }
  return groups;
}

Datum dequantizedSlab(const Tensor& integers, int64_t firstRow, const RoundedWeight& weight,
                      Backend& backend) {
  const int64_t rows = integers.geometry.sizes[0];
  const Datum scales =
      backend.apply("aten.slice.Tensor", {weight.rounded.scales, 0, firstRow, firstRow + rows});
  const Datum floats = backend.cast({integers}, DType::Float32);
  backend.apply("aten.mul_.Tensor",
                {backend.apply("aten.view", {floats, Dims{rows, -1, weight.grid.group}}),
                 backend.apply("aten.unsqueeze", {scales, 2})});
  return floats;
}

}  // namespace

Datum asRoundedInputs(const Datum& rows, const InputTransform& transform, Backend& backend) {
  const int64_t columns = rows.asTensor().geometry.sizes[1];
  std::vector<float> numbers = transform.ofInputs(floatsIn(rows, backend));
  roundPerToken(numbers, columns);
  return {matrixOf(numbers, columns)};
}

Simulation::Simulation(const IntegerLayers& integers, Rewriter& rewriter)
    : integers_(integers),
      backend_(rewriter.backend()),
      sets_(integers.setsOfOneTransform()),
      runner_(rewriter, allLayersOf(integers), groupsOf(sets_, integers)) {
  for (const IntegerLayer& layer : integers.layers) weightOf_[layer.use.call()] = layer.weight;
}

size_t Simulation::firstStageOf(size_t weight) const {
  size_t first = SIZE_MAX;
  for (const size_t layer : integers_.weights[weight].layers)
    first = std::min(first, runner_.stages().stageOf(integers_.layers[layer].use.call()));
  return first;
}

void Simulation::advance(Run& run, const Roundings& roundings) {
  runner_.advance(run, [&](const Layer& layer, const Datum& input) {
    return productOf(layer, input, roundings);
  });
}

void Simulation::finish(Run run, const Roundings& roundings,
                        FunctionRef<void(const std::vector<Datum>&)> take) {
  runner_.finish(
      std::move(run),
      [&](const Layer& layer, const Datum& input) { return productOf(layer, input, roundings); },
      take);
}

std::optional<Datum> Simulation::productOf(const Layer& layer, const Datum& input,
                                           const Roundings& roundings) {
  const size_t index = weightOf_.get(layer.call());
  const RoundedWeight* weight = roundings[index];
  if (layer.kind() == Layer::Kind::Embedding) {
    if (weight == nullptr) return std::nullopt;
    return backend_.apply("aten.mul.Tensor",
                          {backend_.apply("aten.embedding", {weight->rounded.integers, input}),
                           backend_.apply("aten.embedding", {weight->rounded.scales, input})});
  }
  const Tensor& matrix = integers_.firstUseOf(index).matrix;
  flops_ += 2 * static_cast<double>(input.asTensor().geometry.numel()) *
            static_cast<double>(matrix.geometry.sizes[0]);
  const Datum rows =
      weight != nullptr ? asRoundedInputs(input, *weight->transform, backend_) : input;
  std::vector<Datum> parts;
  forEachSlabOfRows(weight != nullptr ? weight->rounded.integers : matrix, [&](int64_t firstRow,
                                                                               const Tensor& slab) {
    const Datum floats =
        weight != nullptr ? dequantizedSlab(slab, firstRow, *weight, backend_) : Datum{slab};
    parts.push_back(backend_.apply("aten.linear", {rows, floats}));
  });
  return parts.size() == 1 ? parts.front() : backend_.apply("aten.cat", {parts, 1});
}

}  // namespace pt2opt::precision
