#include "infer/propagation.h"

#include <fmt/format.h>

#include "infer/subgraphs.h"
#include "ir/mutation.h"

namespace pt2opt {
namespace {

bool isSame(const Type& a, const Type& b) {
  const auto* first = std::get_if<TensorType>(&a);
  const auto* second = std::get_if<TensorType>(&b);
  if (first == nullptr || second == nullptr) return toString(a) == toString(b);
  return first->isLaidOutLike(*second) && first->offset == second->offset;
}

}  // namespace

TypeDeriver& TypePropagation::deriver() {
  return deriver_ ? *deriver_ : deriver_.emplace(program_, backend());
}

void TypePropagation::renew(Graph& graph) {
  for (Node& node : graph.nodes()) {
    bool isStale = prepare(node) || readsChanged(node);
    const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
    for (Graph* body : node.subgraphs()) {
      markIfChanged(body->inputs(), [&] {
        for (size_t i = 0; i < body->inputs().size(); ++i) {
          Value& input = *body->inputs()[i];
          if (isStale || isChanged_.get(input))
            retype(input, call ? typeInsideBodies(*call, i) : std::nullopt);
        }
      });
      renew(*body);
    }
    for (Graph* body : node.subgraphs())
      isStale |= prepare(body->exit()) || readsChanged(body->exit());
    if (isStale) markIfChanged(node.results(), [&] { retype(node); });
  }
  if (graph.owner() == nullptr) prepare(graph.exit());
}

bool TypePropagation::readsChanged(const Node& call) const {
  bool reads = false;
  call.forEachOperand([&](const Value& operand) { reads |= isChanged_.get(operand); });
  return reads;
}

void TypePropagation::markIfChanged(const std::vector<std::unique_ptr<Value>>& values,
                                    FunctionRef<void()> work) {
  std::vector<Type> before;
  for (const auto& value : values) before.push_back(value->type());
  work();
  for (size_t i = 0; i < before.size(); ++i)
    isChanged_[*values[i]] |= !isSame(before[i], values[i]->type());
}

void TypePropagation::retype(Node& call) {
  Derivation derivation = deriver().derive(call);
  if (derivation.verdict == Verdict::Known && derivation.types.size() != call.results().size())
    derivation = Derivation::unknown("it would have another number of results");
  if (derivation.verdict != Verdict::Known)
    throw inputError(fmt::format("cannot derive the types of '{}' ({}): {}", call.name(), call.op(),
                                 derivation.cause));
  applyDerivation(derivation, mutate(call), program_, [] { return std::string(); });
}

void TypePropagation::retype(Value& input, const std::optional<Type>& passed) {
  if (passed) mutate(input).type = *passed;
}

}  // namespace pt2opt
