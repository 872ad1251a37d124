#include "ir/ops/higher_order.h"

#include <algorithm>
#include <array>

namespace pt2opt {
namespace {

/// The arguments of an operator: settings, then bodies, then lists of operands. With no lists,
/// the operands follow one by one.
struct Signature {
  std::string_view op;
  HigherOrderCall::Kind kind;
  size_t settings;
  size_t bodies;
  size_t lists;
  std::string_view usage;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {"higher_order.cond", HigherOrderCall::Kind::Cond, 1, 2, 1,
     "cond(condition, true_graph, false_graph, [operands])"},
    {"higher_order.while_loop", HigherOrderCall::Kind::WhileLoop, 0, 2, 2,
     "while_loop(condition_graph, body_graph, [carried], [others])"},
    {"higher_order.map_impl", HigherOrderCall::Kind::Map, 0, 1, 2,
     "map_impl(body_graph, [mapped], [others])"},
    {"higher_order.scan", HigherOrderCall::Kind::Scan, 0, 1, 3,
     "scan(body_graph, [carried], [scanned], [others])"},
    {"higher_order.wrap_with_set_grad_enabled", HigherOrderCall::Kind::GradMode, 1, 1, 0,
     "wrap_with_set_grad_enabled(enabled, body_graph, operands...)"},
    {"higher_order.wrap_with_autocast", HigherOrderCall::Kind::Autocast, 4, 1, 0,
     "wrap_with_autocast(device, dtype, enabled, cache, body_graph, operands...)"},
});

/// Whether the bodies return what the operator needs for the call's results.
bool returnsFit(const HigherOrderCall& call, const Node& node) {
  size_t returned = 0;
  for (const Return& value : node.returns())
    returned += value.form == Return::Form::Absent ? 1 : value.count;
  const size_t outputs = call.bodies.back()->outputs().size();
  switch (call.kind) {
    case HigherOrderCall::Kind::Cond:
      return outputs == returned && call.bodies[0]->outputs().size() == outputs;
    case HigherOrderCall::Kind::WhileLoop:
      return outputs == returned && outputs == call.carried &&
             call.bodies[0]->outputs().size() == 1;
    case HigherOrderCall::Kind::Map:
    case HigherOrderCall::Kind::Scan:
      return outputs == returned && outputs >= call.carried && call.firstShared > call.carried;
    default: return outputs == returned || node.results().empty();
  }
}

}  // namespace

std::optional<HigherOrderCall> HigherOrderCall::of(const Node& node) {
  if (!node.hasSubgraphs()) return std::nullopt;
  const auto* signature = std::ranges::find(kSignatures, node.op(), &Signature::op);
  if (signature == kSignatures.end()) return std::nullopt;
  const std::vector<NamedArgument>& arguments = node.arguments();
  const size_t firstOperand = signature->settings + signature->bodies;
  if (arguments.size() < firstOperand) return std::nullopt;
  if (signature->lists > 0 && arguments.size() != firstOperand + signature->lists)
    return std::nullopt;

  HigherOrderCall call{.kind = signature->kind};
  for (size_t i = signature->settings; i < firstOperand; ++i) {
    const auto* body = arguments[i].argument.as<Subgraph>();
    if (body == nullptr) return std::nullopt;
    call.bodies.push_back(body->graph.get());
  }
  for (size_t i = firstOperand; i < arguments.size(); ++i) {
    if (call.isRegion()) {
      call.operands.push_back(&arguments[i].argument);
      continue;
    }
    const auto* list = arguments[i].argument.as<List>();
    if (list == nullptr) return std::nullopt;
    call.firstShared = call.operands.size();
    for (const Argument& item : list->items) call.operands.push_back(&item);
    const bool isLoop =
        call.kind == HigherOrderCall::Kind::WhileLoop || call.kind == HigherOrderCall::Kind::Scan;
    if (isLoop && i == firstOperand) call.carried = call.operands.size();
  }

  const auto takesOperands = [&](const Graph* body) {
    return body->inputs().size() == call.operands.size();
  };
  const auto isPlain = [](const Argument* operand) {
    return operand->value() != nullptr || operand->as<Literal>() != nullptr;
  };
  const bool fits = std::ranges::all_of(call.bodies, takesOperands) &&
                    std::ranges::all_of(call.operands, isPlain) && returnsFit(call, node);
  return fits ? std::optional(std::move(call)) : std::nullopt;
}

std::string_view usageOfHigherOrder(std::string_view op) {
  const auto* signature = std::ranges::find(kSignatures, op, &Signature::op);
  return signature != kSignatures.end() ? signature->usage : "";
}

}  // namespace pt2opt
