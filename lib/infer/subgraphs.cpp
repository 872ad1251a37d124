#include "infer/subgraphs.h"

#include <algorithm>

#include "ir/symbolic/algebra.h"

namespace pt2opt {
namespace {

Type typeOf(const Argument& argument) {
  if (const Value* value = argument.value()) return value->type();
  const auto* literal = argument.as<Literal>();
  if (literal == nullptr || !toReal(*literal)) return literal != nullptr ? *literal : Type();
  return ScalarType{scalarKindOf(*literal), nullptr, *literal};
}

/// The tensor whose rows a loop takes; null if there is none such.
const TensorType* loopedOver(const HigherOrderCall& call, size_t index) {
  const Value* operand = call.operands[index]->value();
  const TensorType* type = operand != nullptr ? operand->tensorType() : nullptr;
  return type != nullptr && !type->sizes.empty() && !type->strides.empty() ? type : nullptr;
}

bool isTruthValue(const Argument& argument) {
  const Type type = typeOf(argument);
  const auto* tensor = std::get_if<TensorType>(&type);
  const auto isOne = [](const SymInt& size) { return size.is(1); };
  return tensor != nullptr ? std::ranges::all_of(tensor->sizes, isOne)
                           : std::holds_alternative<ScalarType>(type);
}

}  // namespace

std::optional<Type> typeInsideBodies(const HigherOrderCall& call, size_t index) {
  Type type = typeOf(*call.operands[index]);
  if (index >= call.firstShared) return type;
  // A number that a loop carries is another in each round.
  if (index < call.carried)
    return std::holds_alternative<TensorType>(type) ? std::optional(type) : std::nullopt;
  if (loopedOver(call, index) == nullptr) return std::nullopt;
  TensorType row = *loopedOver(call, index);
  row.sizes.erase(row.sizes.begin());
  row.strides.erase(row.strides.begin());
  return row;
}

Derivation deriveFromBodies(const Node& node, const HigherOrderCall& call, TypeDeriver& deriver) {
  Derivation derivation{.returns = node.returns()};
  if (node.results().empty()) return derivation;
  const Graph& body = *call.bodies.back();
  if ((call.kind == HigherOrderCall::Kind::Cond &&
       !isTruthValue(node.arguments().front().argument)) ||
      (call.kind == HigherOrderCall::Kind::WhileLoop &&
       !isTruthValue(call.bodies.front()->outputs().front().argument)))
    return {Verdict::Refused, "its condition is not a single truth value"};
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const Argument& output = body.outputs()[i].argument;
    if (output.literal<None>() != nullptr) continue;
    Type type = typeOf(output);
    if (!std::holds_alternative<TensorType>(type) &&
        (!call.isRegion() || output.value() == nullptr))
      return Derivation::unknown("its body returns something other than a tensor");
    if (call.kind == HigherOrderCall::Kind::Cond &&
        !deriver.agree(type, typeOf(call.bodies.front()->outputs()[i].argument)))
      return Derivation::unknown("its branches give different types");
    if (i < call.carried && !deriver.agree(type, body.inputs()[i]->type()))
      return {Verdict::Refused, "its body changes the type of what it carries"};
    if (i >= call.carried &&
        (call.kind == HigherOrderCall::Kind::Map || call.kind == HigherOrderCall::Kind::Scan)) {
      const TensorType* rows = loopedOver(call, call.carried);
      if (rows == nullptr) return {Verdict::Refused, "it has no rows to loop over"};
      auto& stacked = std::get<TensorType>(type);
      stacked.sizes.insert(stacked.sizes.begin(), rows->sizes.front());
      stacked.strides = rowMajorStrides(stacked.sizes);
      stacked.offset = {};
    }
    derivation.types.push_back(std::move(type));
  }
  if (derivation.types.size() != node.results().size())
    return {Verdict::Refused, "its body returns None for a result that has a name"};
  return derivation;
}

}  // namespace pt2opt
