// What follows from some choices in an ActivationGraph: which calls and tensors are in int8.

#include <algorithm>

#include "precision/integer/activation_graph.h"
#include "support/disjoint_sets.h"

namespace pt2opt::precision {

Choices ActivationGraph::mostQuantized() const {
  const Choices choices(layerCount_ + operations.size() + activations.size());
  return scheme_.prefersInt16 ? inInt16(choices) : choices;
}

Choices ActivationGraph::inInt16(Choices choices) const {
  for (const Activation& activation : activations) {
    if (activation.widthChoice) choices[*activation.widthChoice] = 1;
  }
  return choices;
}

ActivationGraph::Assignment ActivationGraph::assign(const Choices& choices) const {
  Assignment assignment{std::vector<bool>(operations.size())};
  for (const Activation& activation : activations) {
    assignment.isOnlyInt8.push_back(activation.isInt8Input);
    assignment.isQuantized.push_back(activation.isInt8Output || activation.isInt8Input);
    assignment.isInt16.push_back(activation.widthChoice && choices[*activation.widthChoice] != 0);
  }
  std::vector<bool> isAllowed;
  for (const Operation& operation : operations)
    isAllowed.push_back(operation.mayBeInt8 && choices[operation.choice] == 0);
  if (scheme_.target.needsIntegers()) {
    assignAroundLayers(isAllowed, assignment);
  } else {
    assignWhereItPays(isAllowed, assignment);
  }
  for (size_t i = 0; i < activations.size(); ++i)
    assignment.isQuantized[i] = assignment.isQuantized[i] || assignment.isOnlyInt8[i];
  return assignment;
}

void ActivationGraph::assignWhereItPays(const std::vector<bool>& isAllowed,
                                        Assignment& assignment) const {
  std::vector<bool>& isQuantized = assignment.isQuantized;
  std::vector<bool>& isOnlyInt8 = assignment.isOnlyInt8;
  for (size_t i = 0; i < operations.size(); ++i) {
    if (operations[i].isLayer() && isAllowed[i]) isQuantized[operations[i].inputs.front()] = true;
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
        isAllowed[i] && (operation.isLayer() || getsInt8);
  }
  // Backwards: what of that is of any use.
  for (size_t i = operations.size(); i-- > 0;) {
    const Operation& operation = operations[i];
    if (!operation.isLayer() && !isQuantized[operation.result])
      isOnlyInt8[operation.result] = assignment.isInt8[i] = false;
    for (const size_t input : operation.inputs)
      isQuantized[input] = isQuantized[input] || assignment.isInt8[i];
  }
}

/// A few calls among floats would be a piece of the delegate that gains less than it costs.
void ActivationGraph::assignAroundLayers(const std::vector<bool>& isAllowed,
                                         Assignment& assignment) const {
  DisjointSets pieces(activations.size());
  for (size_t i = 0; i < operations.size(); ++i) {
    if (!isAllowed[i]) continue;
    for (const size_t input : operations[i].inputs) pieces.join(input, operations[i].result);
  }
  std::vector<bool> hasLayer(activations.size());
  for (size_t i = 0; i < operations.size(); ++i) {
    if (operations[i].isLayer() && isAllowed[i])
      hasLayer[pieces.rootOf(operations[i].result)] = true;
  }
  for (size_t i = 0; i < operations.size(); ++i) {
    if (!isAllowed[i] || !hasLayer[pieces.rootOf(operations[i].result)]) continue;
    assignment.isOnlyInt8[operations[i].result] = assignment.isInt8[i] = true;
    for (const size_t input : operations[i].inputs) assignment.isQuantized[input] = true;
  }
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
  if (!scheme_.target.staticFormat->markKey.empty()) return wouldPull;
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
