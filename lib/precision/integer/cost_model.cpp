#include "precision/integer/cost_model.h"

#include <algorithm>
#include <ranges>

#include "measure/flops.h"

namespace pt2opt::precision {
namespace {

constexpr double kFloatBytes = sizeof(float);
/// A conversion reads a float and writes an int8, or the other way round.
constexpr double kConversionBytes = kFloatBytes + 1;

double widthOf(size_t activation, const ActivationGraph::Assignment& assignment) {
  return assignment.isInt16[activation] ? 2 : 1;
}

}  // namespace

CostModel::CostModel(const Program& program, const Quantization& quantization)
    : quantization_(quantization) {
  const Example example(program);
  const auto elementsOf = [&](const Value& value) {
    const std::optional<Geometry> geometry = example.geometryOf(value);
    return geometry ? static_cast<double>(geometry->numel()) : 0;
  };
  for (const IntegerLayer& layer : quantization.layers()) {
    const WeightUse& use = layer.use;
    sizes_.push_back({static_cast<double>(flopsOf(use.call(), example)),
                      static_cast<double>(use.matrix.geometry.numel()), elementsOf(use.input()),
                      elementsOf(use.layer.result())});
  }
  for (const ActivationGraph::Activation& activation : quantization.graph().activations) {
    readers_.push_back(static_cast<double>(std::ranges::distance(activation.value->uses())));
    isResult_.push_back(std::ranges::any_of(activation.value->uses(), [&](const Use& use) {
      return use.user() == &program.graph().exit();
    }));
  }
  const Choices floats(quantization.graph().mostQuantized().size(),
                       static_cast<size_t>(Arithmetic::Float));
  inFloats_ = totalsOf(floats, quantization.graph().assign(floats));
}

double CostModel::bytesMovedBetweenLayers(const ActivationGraph::Assignment& assignment) const {
  const ActivationGraph& graph = quantization_.graph();
  double bytes = 0;
  for (size_t i = 0; i < graph.operations.size(); ++i) {
    const ActivationGraph::Operation& operation = graph.operations[i];
    if (operation.isLayer()) continue;
    const auto bytesOf = [&](size_t activation) {
      return graph.activations[activation].elements *
             (assignment.isInt8[i] ? widthOf(activation, assignment) : kFloatBytes);
    };
    bytes += bytesOf(operation.result);
    for (const size_t input : operation.inputs) bytes += bytesOf(input);
  }
  for (size_t i = 0; i < graph.activations.size(); ++i) {
    if (!assignment.isQuantized[i]) continue;
    const ActivationGraph::Activation& activation = graph.activations[i];
    const auto int8Readers = static_cast<double>(std::ranges::count_if(
        activation.readers, [&](size_t reader) { return assignment.isInt8[reader]; }));
    const double conversions = assignment.isOnlyInt8[i] ? readers_[i] - int8Readers : 1;
    bytes += std::max(conversions, 0.0) * activation.elements * kConversionBytes;
  }
  return bytes;
}

CostModel::Totals CostModel::totalsOf(const Choices& choices,
                                      const ActivationGraph::Assignment& assignment) const {
  // Where nothing is known of the target's speeds, those of XNNPACK are a fair guess.
  const StaticFormat* own = quantization_.scheme().target.staticFormat;
  const StaticFormat::Rates& rates = (own != nullptr ? *own : StaticFormat::ofXnnpack()).rates;
  Totals totals{.time = rates.flopsPerByte * bytesMovedBetweenLayers(assignment)};
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const auto [flops, weights, inputs, results] = sizes_[i];
    const IntegerLayer& layer = quantization_.layers()[i];
    const RoundedWeight& weight = quantization_.weights()[layer.weight];
    const Arithmetic arithmetic = quantization_.arithmeticOf(i, choices);
    const bool isFloat = arithmetic == Arithmetic::Float;
    const double weightBytes = weights * (isFloat ? kFloatBytes : weight.grid.bits / 8.0);
    totals.bytes += weightBytes / static_cast<double>(weight.layers.size());
    if (layer.use.isLookup()) continue;
    const double activationBytes =
        arithmetic == Arithmetic::Static ? inputs + results
        : isFloat ? kFloatBytes * (inputs + results)
                  : ((kConversionBytes + 1) * inputs) + (kFloatBytes * results);
    totals.time += (flops / (isFloat ? 1 : rates.speedup)) +
                   (rates.flopsPerByte * (weightBytes + activationBytes));
  }
  // With int16 on either side, a layer takes twice as long, and moves twice the bytes.
  for (const ActivationGraph::Operation& operation : quantization_.graph().operations) {
    if (!operation.isLayer() ||
        quantization_.arithmeticOf(operation.choice, choices) != Arithmetic::Static)
      continue;
    const LayerSizes& sizes = sizes_[operation.choice];
    if (assignment.isInt16[operation.inputs.front()] || assignment.isInt16[operation.result])
      totals.time +=
          (sizes.flops / rates.speedup) + (rates.flopsPerByte * (sizes.inputs + sizes.results));
  }
  return totals;
}

double CostModel::penaltyFor(const ActivationGraph::Assignment& assignment) const {
  constexpr double kForCallInFloats = 1;
  constexpr double kForResultInInt16 = 0.01;
  const ActivationGraph& graph = quantization_.graph();
  if (!quantization_.scheme().target.needsIntegers()) return 0;
  double penalty =
      kForCallInFloats * static_cast<double>(std::ranges::count(assignment.isInt8, false));
  for (size_t i = 0; i < graph.activations.size(); ++i) {
    if (assignment.isInt16[i] && isResult_[i]) penalty += kForResultInInt16;
  }
  return penalty;
}

double CostModel::costOf(const Choices& choices,
                         const ActivationGraph::Assignment& assignment) const {
  const Totals totals = totalsOf(choices, assignment);
  return (totals.time / std::max(inFloats_.time, 1.0)) +
         (totals.bytes / std::max(inFloats_.bytes, 1.0)) + penaltyFor(assignment);
}

}  // namespace pt2opt::precision
