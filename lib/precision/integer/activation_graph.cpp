#include "precision/integer/activation_graph.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "eval/interpreter.h"
#include "target/call_features.h"

namespace pt2opt::precision {
namespace {

Obstacle whyWithoutRange(const Histogram& histogram) {
  if (histogram.isEmpty()) return {Reason::Untraced};
  return {Reason::Unsupported,
          histogram.isFinite()
              ? "its input or its result was all 0 in calibration"
              : "its input or its result holds NaN, or numbers as large as a mask"};
}

}  // namespace

ActivationGraph::ActivationGraph(Rewriter& rewriter, const Scheme& scheme,
                                 std::vector<IntegerLayer>& layers)
    : scheme_(scheme),
      analysis_(rewriter.analysis()),
      constants_(rewriter.program(), analysis_, rewriter.backend()),
      example_(rewriter.program()),
      layerCount_(layers.size()) {
  if (!scheme.isStatic) return;
  rewriter.program().graph().exit().forEachOperand(
      [&](const Value& result) { returned_[analysis_.aliasSetOf(result)].insert(&result); });
  IdMap<Node, std::optional<size_t>> layerEndingAt;
  IdMap<Node, bool> isLayer;
  for (size_t i = 0; i < layers.size(); ++i) {
    layerEndingAt[layers[i].use.last()] = i;
    isLayer[layers[i].use.call()] = true;
  }
  // These go away with the decomposed layer that they belong to.
  IdMap<Node, bool> isPartOfLayer = isLayer;
  for (const IntegerLayer& layer : layers) {
    if (!layer.use.views) continue;
    isPartOfLayer[*layer.use.views->before] = std::ranges::all_of(
        layer.use.views->before->result()->uses(),
        [&](const Use& use) { return use.user() != nullptr && isLayer.get(*use.user()); });
  }
  const auto describe = scheme.target.staticFormat->describe;
  forEachNode(std::as_const(rewriter.program().graph()), [&](const Node& call) {
    const std::optional<size_t> index = layerEndingAt.get(call);
    if (!index) {
      const std::optional<StaticFormat::Call> description = describe(call);
      if (description && description->kind != StaticFormat::Kind::Layer && !isPartOfLayer.get(call))
        addCall(call, *description, rewriter);
      return;
    }
    IntegerLayer& layer = layers[*index];
    const WeightUse& use = layer.use;
    // Views that stay come between the product and the activation function.
    const std::optional<StaticFormat::Call> description = describe(use.call());
    Node* activation = description ? description->activation : nullptr;
    const bool takesIn = activation != nullptr && activation->self() == call.result();
    const Value& result = *(takesIn ? activation : &call)->result();
    if (!layer.whyNotStatic) layer.whyNotStatic = whyNotInt8({&use.input()}, result);
    if (layer.whyNotStatic) return;
    add({.description = {StaticFormat::Kind::Layer, true, takesIn ? activation : nullptr},
         .reader = use.views ? use.views->before : &use.call(),
         .choice = *index,
         .mayBeInt8 = true},
        {&use.input()}, result);
  });
  if (scheme.convertsInterface) addInterface(rewriter.program());
}

/// Why its readers could tell a dequantized copy from the value, other than by the rounding.
Obstacle ActivationGraph::whyNotQuantized(const Value& value) const {
  const TensorType* type = value.tensorType();
  if (type == nullptr || type->dtype != DType::Float32 || type->layout != Layout::Strided ||
      type->sizes.empty() || analysis_.trustIn(value) < Trust::Rank || analysis_.isOpaque(value))
    return {Reason::Unsupported, "its activations are not plain float32 tensors"};
  const Value& outer = analysis_.outermost(value);
  const bool isState = scheme_.target.needsIntegers() && analysis_.facts(value).writer != nullptr;
  if (outer.isStored() && !isState) return {Reason::Unsupported, "its input is stored"};
  if (value.isPinned()) return {Reason::Preserved};
  const AliasFacts& facts = analysis_.facts(value);
  // An input counts as written wherever state is, since the caller may pass that state in. With one
  // reader, it is quantized just when that would have read it.
  const auto onlyReads = [&](const Use& use) {
    return use.user() != nullptr && !use.user()->hasSubgraphs() &&
           analysis_.effects(*use.user()).isPure() &&
           analysis_.effects(*use.user()).aliases.empty();
  };
  const bool isReadOnce = value.producer() == nullptr && (value.hasOneUse() || outer.isStored()) &&
                          std::ranges::count_if(value.uses(), onlyReads) == 1;
  if ((facts.writer != nullptr && !isReadOnce) || facts.isStorageSeen) return {Reason::Written};
  return {};
}

/// Each reader of an int8 result gets a copy of its own, so the caller could not get two views of
/// it. That is no reason to leave an NPU, whose results never share memory.
bool ActivationGraph::isReturnedWithView(const Value& value) const {
  if (scheme_.target.needsIntegers()) return false;
  const auto makesAlias = [&](const Use& use) {
    return !analysis_.effects(*use.user()).aliases.empty();
  };
  return sharesMemory(value) && !value.hasOneUse() && std::ranges::any_of(value.uses(), makesAlias);
}

Obstacle ActivationGraph::whyNotInt8(const std::vector<const Value*>& inputs,
                                     const Value& result) const {
  for (const Value* input : inputs) {
    if (Obstacle obstacle = whyNotQuantized(*input)) return obstacle;
  }
  if (Obstacle obstacle = whyNotQuantized(result)) return obstacle;
  return isReturnedWithView(result) ? Obstacle{Reason::Returned} : Obstacle();
}

size_t ActivationGraph::indexOf(const Value& value) {
  std::optional<size_t>& index = indexes_[value];
  if (index) return *index;
  activations.push_back({&value, static_cast<double>(example_.bytesOf(value)) / sizeof(float)});
  return *(index = activations.size() - 1);
}

void ActivationGraph::add(Operation operation, const std::vector<const Value*>& inputs,
                          const Value& result) {
  for (const Value* input : inputs) {
    operation.inputs.push_back(indexOf(*input));
    activations[operation.inputs.back()].readers.push_back(operations.size());
  }
  operation.result = indexOf(result);
  activations[operation.result].producer = operations.size();
  operations.push_back(std::move(operation));
}

/// A constant is stored as integers, if the call would else leave the delegate for its sake.
bool ActivationGraph::takesAsConstant(const Value& value, Rewriter& rewriter) {
  if (!scheme_.target.needsIntegers() || value.tensorType()->dtype != DType::Float32 ||
      constants_.whyNotConstant(value) != Reason::None)
    return false;
  if (const std::optional<size_t> known = indexes_.get(value))
    return activations[*known].constant.has_value();
  std::vector<Sources> sources;
  for (const Value* input : constants_.inputsOf(value)) {
    if (scheme_.whyTensorIsKept(*input) != Reason::None) return false;
    sources.push_back(rewriter.sourcesOf(*input));
  }
  std::optional<Tensor> tensor = constants_.tensorOf(value);
  if (!tensor) return false;
  Activation& activation = activations[indexOf(value)];
  activation.constant = std::move(tensor);
  activation.sources = unite(sources);
  return true;
}

void ActivationGraph::addCall(const Node& call, const StaticFormat::Call& description,
                              Rewriter& rewriter) {
  if (scheme_.target.needsIntegers() &&
      constants_.whyNotConstant(*call.results().front()) == Reason::None)
    return;
  std::vector<const Value*> inputs = tensorsReadBy(call);
  // `view_as` and its like read only the type of their other tensor.
  if (description.kind == StaticFormat::Kind::SharesScale &&
      call.passed("other").value() != nullptr)
    inputs = {call.self()};
  const bool isFree = analysis_.whyUntouchable(call) == Reason::None &&
                      scheme_.whyCallIsKept(call) == Reason::None && !optionsAround(call).autocast;
  for (const auto& result :
       (description.activation != nullptr ? *description.activation : call).results()) {
    // An activation function that an operation has taken in has its result already.
    const std::optional<size_t> known = indexes_.get(*result);
    if (inputs.empty() || (known && activations[*known].producer)) continue;
    const auto isUnfit = [&](const Value* input) {
      return !takesAsConstant(*input, rewriter) && whyNotQuantized(*input);
    };
    if (whyNotQuantized(*result) || std::ranges::any_of(inputs, isUnfit)) continue;
    add({.description = description,
         .reader = &call,
         .choice = layerCount_ + operations.size(),
         .mayBeInt8 = description.isWorthwhile && isFree && !isReturnedWithView(*result)},
        inputs, *result);
  }
}

bool ActivationGraph::sharesMemory(const Value& result) const {
  const auto returned = returned_.find(analysis_.aliasSetOf(result));
  return returned != returned_.end() &&
         (returned->second.size() > 1 || analysis_.facts(result).hasInput);
}

void ActivationGraph::addInterface(const Program& program) {
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    const auto returned = returned_.find(analysis_.aliasSetOf(*input));
    const bool isReturned = scheme_.target.needsIntegers()
                                ? returned != returned_.end() && returned->second.contains(input)
                                : analysis_.facts(*input).isReturned;
    if (!whyNotQuantized(*input) && !isReturned && !analysis_.isTarget(*input) &&
        scheme_.whyTensorIsKept(*input) == Reason::None)
      activations[indexOf(*input)].isInt8Input = true;
  }
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    const Value* result = program.graph().outputs()[i].argument.value();
    // In int8 it would no longer share its memory with an input or with another result.
    if (program.outputSpecs[i].kind == OutputKind::User && result != nullptr &&
        result->producer() != nullptr && !whyNotInt8({}, *result) &&
        (scheme_.target.needsIntegers() || !sharesMemory(*result)))
      activations[indexOf(*result)].isInt8Output = true;
  }
}

void ActivationGraph::dropUncalibrated(const HistogramObserver& histograms,
                                       std::vector<IntegerLayer>& layers) {
  const Assignment watched = assign(mostQuantized());
  for (size_t i = 0; i < activations.size(); ++i) {
    Activation& activation = activations[i];
    const Histogram& histogram = histograms.of(*activation.value);
    // A dead branch is no reason to leave a delegate. But state that calibration has seen only at
    // its start will not stay 0.
    const bool isDead = histogram.isFinite() && !histogram.isEmpty() &&
                        (activation.value->producer() != nullptr || activation.constant);
    if (!watched.isQuantized[i] || histogram.hasRange() ||
        (isDead && scheme_.target.needsIntegers()))
      continue;
    activation.isInt8Input = activation.isInt8Output = false;
    std::vector<size_t> around = activation.readers;
    if (activation.producer) around.push_back(*activation.producer);
    for (const size_t index : around) {
      Operation& operation = operations[index];
      operation.mayBeInt8 = false;
      if (!operation.isLayer()) continue;
      layers[operation.choice].whyNotStatic = whyWithoutRange(histogram);
    }
  }
  std::set<size_t> floatWeights;
  for (const IntegerLayer& layer : layers) {
    if (!layer.mayBeQuantized()) floatWeights.insert(layer.weight);
  }
  for (IntegerLayer& layer : layers) {
    if (!layer.mayBeQuantized() || !floatWeights.contains(layer.weight)) continue;
    layer.whyNotStatic = {Reason::SharedArgument, "another layer needs the weight as it is"};
    layer.mayBeDynamic = false;
  }
  for (Operation& operation : operations) {
    if (operation.isLayer()) operation.mayBeInt8 = !layers[operation.choice].whyNotStatic;
  }
}

}  // namespace pt2opt::precision
