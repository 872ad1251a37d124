#include "pass/subgraph_operands.h"

#include <algorithm>

#include "ir/mutation.h"
#include "ir/ops/higher_order.h"
#include "support/error.h"

namespace pt2opt {
namespace {

void appendOperand(Node& node, bool isRegion, Value& value) {
  mutate(node).editArguments([&](std::vector<NamedArgument>& arguments) {
    if (isRegion) {
      arguments.push_back({"", Argument::of(value), arguments.back().passed, {}});
      return;
    }
    List& shared = *arguments.back().argument.as<List>();
    shared.of = List::Of::Tensors;
    shared.items.push_back(Argument::of(value));
  });
}

}  // namespace

Value& passInto(Graph& graph, Value& outer) {
  Node* owner = graph.owner();
  if (owner == nullptr || &outer.graph() == &graph) return outer;
  Value& operand = passInto(owner->graph(), outer);
  const std::optional<HigherOrderCall> call = HigherOrderCall::of(*owner);
  if (!call) {
    throw inputError("cannot pass '" + outer.name() + "' into a subgraph of the unknown operator " +
                     owner->op());
  }
  for (size_t i = call->firstShared; i < call->operands.size(); ++i) {
    if (call->operands[i]->value() == &operand) return *graph.inputs()[i];
  }
  appendOperand(*owner, call->isRegion(), operand);
  for (Graph* body : call->bodies) mutate(*body).addInput(outer.name(), outer.type());
  return *graph.inputs().back();
}

void eraseOperands(Node& node, const std::vector<size_t>& indexes) {
  const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
  if (!call) return;
  // The shared operands are the last arguments of a region, and else the items of the last list.
  // Either way, an operand is found by its distance from the end.
  const auto eraseFrom = [&](auto& sequence) {
    const size_t size = sequence.size();
    for (auto index = indexes.rbegin(); index != indexes.rend(); ++index) {
      const size_t fromEnd = call->operands.size() - *index;
      sequence.erase(sequence.begin() + static_cast<ptrdiff_t>(size - fromEnd));
    }
  };
  mutate(node).editArguments([&](std::vector<NamedArgument>& arguments) {
    if (call->isRegion()) {
      eraseFrom(arguments);
    } else {
      eraseFrom(arguments.back().argument.as<List>()->items);
    }
  });
  for (Graph* body : call->bodies) {
    size_t index = 0;
    mutate(*body).eraseInputsIf(
        [&](const Value&) { return std::ranges::binary_search(indexes, index++); });
  }
}

}  // namespace pt2opt
