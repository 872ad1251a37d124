#include "precision/integer/activation_graph.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "eval/interpreter.h"
#include "support/disjoint_sets.h"

namespace pt2opt::precision {
namespace {

/// Why its readers could tell a dequantized copy from the value, other than by the rounding.
Obstacle whyNotQuantized(const Value& value, const Analysis& analysis) {
  const TensorType* type = value.tensorType();
  if (type == nullptr || type->dtype != DType::Float32 || type->layout != Layout::Strided ||
      type->sizes.empty() || analysis.trustIn(value) < Trust::Rank || analysis.isOpaque(value))
    return {Reason::Unsupported, "its activations are not plain float32 tensors"};
  if (analysis.outermost(value).isStored()) return {Reason::Unsupported, "its input is stored"};
  if (value.isPinned()) return {Reason::Preserved};
  const AliasFacts& facts = analysis.facts(value);
  // An input counts as written wherever state is, since the caller may pass that state in. With one
  // reader, it is quantized just when that would have read it.
  const Node* reader = value.soleUser();
  const bool isReadOnce = value.producer() == nullptr && reader != nullptr &&
                          !reader->hasSubgraphs() && analysis.effects(*reader).isPure() &&
                          analysis.effects(*reader).aliases.empty();
  if ((facts.writer != nullptr && !isReadOnce) || facts.isStorageSeen) return {Reason::Written};
  return {};
}

/// Each reader of an int8 result gets a copy of its own, so the caller could not get two views of
/// it.
bool isReturnedWithView(const Value& value, const Analysis& analysis) {
  const auto makesAlias = [&](const Use& use) {
    return !analysis.effects(*use.user()).aliases.empty();
  };
  return analysis.facts(value).isReturned && !value.hasOneUse() &&
         std::ranges::any_of(value.uses(), makesAlias);
}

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
    : analysis_(rewriter.analysis()), example_(rewriter.program()), layerCount_(layers.size()) {
  if (!scheme.isStatic) return;
  IdMap<Node, std::optional<size_t>> layerEndingAt;
  for (size_t i = 0; i < layers.size(); ++i) layerEndingAt[layers[i].use.last()] = i;
  const auto describe = scheme.target.staticFormat->describe;
  forEachNode(std::as_const(rewriter.program().graph()), [&](const Node& call) {
    const std::optional<size_t> index = layerEndingAt.get(call);
    if (!index) {
      const std::optional<StaticFormat::Call> description = describe(call);
      if (description && description->kind != StaticFormat::Kind::Layer)
        addCall(call, *description, scheme);
      return;
    }
    IntegerLayer& layer = layers[*index];
    const WeightUse& use = layer.use;
    // Views that stay come between the product and the activation function.
    const Node* activation = describe(use.call())->activation;
    const bool takesIn = activation != nullptr && activation->self() == call.result();
    const Value& result = *(takesIn ? activation : &call)->result();
    if (!layer.whyNotStatic) layer.whyNotStatic = whyNotInt8({&use.input()}, result);
    if (layer.whyNotStatic) return;
    add({.description = {StaticFormat::Kind::Layer},
         .reader = use.views ? use.views->before : &use.call(),
         .choice = *index,
         .mayBeInt8 = true},
        {&use.input()}, result);
  });
  if (scheme.convertsInterface) addInterface(rewriter.program(), scheme);
}

Obstacle ActivationGraph::whyNotInt8(const std::vector<const Value*>& inputs,
                                     const Value& result) const {
  for (const Value* input : inputs) {
    if (Obstacle obstacle = whyNotQuantized(*input, analysis_)) return obstacle;
  }
  if (Obstacle obstacle = whyNotQuantized(result, analysis_)) return obstacle;
  return isReturnedWithView(result, analysis_) ? Obstacle{Reason::Returned} : Obstacle();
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

void ActivationGraph::addCall(const Node& call, const StaticFormat::Call& description,
                              const Scheme& scheme) {
  std::vector<const Value*> inputs;
  call.forEachOperand([&](const Value& operand) {
    if (operand.tensorType() != nullptr) inputs.push_back(&operand);
  });
  // `view_as` and its like read only the type of their other tensor.
  if (description.kind == StaticFormat::Kind::SharesScale &&
      call.passed("other").value() != nullptr)
    inputs = {call.self()};
  const bool isFree = analysis_.whyUntouchable(call) == Reason::None &&
                      scheme.whyCallIsKept(call) == Reason::None && !optionsAround(call).autocast;
  for (const auto& result :
       (description.activation != nullptr ? *description.activation : call).results()) {
    // An activation function that an operation has taken in has its result already.
    const std::optional<size_t> known = indexes_.get(*result);
    if (inputs.empty() || (known && activations[*known].producer)) continue;
    const auto isUnfit = [&](const Value* value) { return !!whyNotQuantized(*value, analysis_); };
    if (isUnfit(result.get()) || std::ranges::any_of(inputs, isUnfit)) continue;
    add({.description = description,
         .reader = &call,
         .choice = layerCount_ + operations.size(),
         .mayBeInt8 =
             description.isWorthwhile && isFree && !isReturnedWithView(*result, analysis_)},
        inputs, *result);
  }
}

void ActivationGraph::addInterface(const Program& program, const Scheme& scheme) {
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    if (!whyNotQuantized(*input, analysis_) && !analysis_.facts(*input).isReturned &&
        !analysis_.isTarget(*input) && scheme.whyTensorIsKept(*input) == Reason::None)
      activations[indexOf(*input)].isInt8Input = true;
  }
  std::map<Analysis::AliasSet, std::set<const Value*>> returned;
  program.graph().exit().forEachOperand(
      [&](const Value& result) { returned[analysis_.aliasSetOf(result)].insert(&result); });
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    const Value* result = program.graph().outputs()[i].argument.value();
    // In int8 it would no longer share its memory with an input or with another result.
    if (program.outputSpecs[i].kind == OutputKind::User && result != nullptr &&
        !whyNotInt8({}, *result) && !analysis_.facts(*result).hasInput &&
        returned[analysis_.aliasSetOf(*result)].size() == 1)
      activations[indexOf(*result)].isInt8Output = true;
  }
}

void ActivationGraph::dropUncalibrated(const HistogramObserver& histograms,
                                       std::vector<IntegerLayer>& layers) {
  const Assignment watched = assign(mostQuantized());
  for (size_t i = 0; i < activations.size(); ++i) {
    Activation& activation = activations[i];
    const Histogram& histogram = histograms.of(*activation.value);
    if (!watched.isQuantized[i] || histogram.hasRange()) continue;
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

ActivationGraph::Assignment ActivationGraph::assign(const Choices& choices) const {
  const auto isAllowed = [&](const Operation& operation) {
    return operation.mayBeInt8 && choices[operation.choice] == 0;
  };
  Assignment assignment{std::vector<bool>(operations.size())};
  std::vector<bool>& isQuantized = assignment.isQuantized;
  std::vector<bool>& isOnlyInt8 = assignment.isOnlyInt8;
  for (const Activation& activation : activations) {
    isOnlyInt8.push_back(activation.isInt8Input);
    isQuantized.push_back(activation.isInt8Output);
  }
  for (const Operation& operation : operations) {
    if (operation.isLayer() && isAllowed(operation)) isQuantized[operation.inputs.front()] = true;
  }
  // Forwards: what could be in int8 without a conversion worth speaking of.
  for (size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    constexpr double kFarSmaller = 8;
    const auto isAtHand = [&](size_t input) {
      return isOnlyInt8[input] || isQuantized[input] ||
             kFarSmaller * activations[input].elements < activations[operation.result].elements;
    };
    const bool getsInt8 =
        std::ranges::any_of(operation.inputs, [&](size_t input) { return isOnlyInt8[input]; }) &&
        std::ranges::all_of(operation.inputs, isAtHand);
    isOnlyInt8[operation.result] = assignment.isInt8[i] =
        isAllowed(operation) && (operation.isLayer() || getsInt8);
  }
  // Backwards: what of that is of any use.
  for (size_t i = operations.size(); i-- > 0;) {
    const Operation& operation = operations[i];
    if (!operation.isLayer() && !isQuantized[operation.result])
      isOnlyInt8[operation.result] = assignment.isInt8[i] = false;
    for (const size_t input : operation.inputs)
      isQuantized[input] = isQuantized[input] || assignment.isInt8[i];
  }
  for (size_t i = 0; i < activations.size(); ++i) isQuantized[i] = isQuantized[i] || isOnlyInt8[i];
  return assignment;
}

bool ActivationGraph::runsInInt8(size_t index, const Assignment& assignment) const {
  const Operation& operation = operations[index];
  const auto isOnlyInt8 = [&](size_t input) { return assignment.isOnlyInt8[input]; };
  return assignment.isInt8[index] ||
         (!operation.description.isWorthwhile && assignment.isQuantized[operation.result] &&
          std::ranges::all_of(operation.inputs, isOnlyInt8));
}

std::vector<bool> ActivationGraph::wouldPullProducerIntoInt8(const Assignment& assignment) const {
  std::vector<bool> wouldPull(activations.size());
  // The target drops a call that does nothing and merges views, so a dequantize reaches past them.
  std::vector<bool> followsDequantize = assignment.isOnlyInt8;
  for (size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    const auto follows = [&](size_t input) -> bool { return followsDequantize[input]; };
    // A call such as `broadcast_tensors` becomes one for each operand.
    const bool isReached = operation.description.isWorthwhile
                               ? std::ranges::all_of(operation.inputs, follows)
                               : std::ranges::any_of(operation.inputs, follows);
    if (operation.isLayer() || !isReached) continue;
    wouldPull[operation.result] = !runsInInt8(i, assignment);
    if (operation.description.kind == StaticFormat::Kind::SharesScale)
      followsDequantize[operation.result] = true;
  }
  return wouldPull;
}

std::vector<std::vector<size_t>> ActivationGraph::setsOfOneScale(
    const Assignment& assignment) const {
  DisjointSets sets(activations.size());
  for (size_t i = 0; i < operations.size(); ++i) {
    if (operations[i].description.kind != StaticFormat::Kind::SharesScale ||
        !runsInInt8(i, assignment))
      continue;
    for (const size_t input : operations[i].inputs) sets.join(input, operations[i].result);
  }
  return sets.listed([&](size_t activation) { return assignment.isQuantized[activation]; });
}

}  // namespace pt2opt::precision
