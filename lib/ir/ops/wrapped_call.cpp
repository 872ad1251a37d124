#include "ir/ops/wrapped_call.h"

#include <algorithm>
#include <array>

namespace pt2opt {
namespace {

struct Wrapper {
  std::string_view op;
  WrappedCall::Kind kind;
  size_t operatorAt;
  size_t ownArguments;
};

constexpr auto kWrappers = std::to_array<Wrapper>({
    {"higher_order.with_effects", WrappedCall::Kind::WithEffects, 1, 2},
    {"higher_order.out_dtype", WrappedCall::Kind::OutDType, 0, 2},
    {"higher_order.auto_functionalized", WrappedCall::Kind::AutoFunctionalized, 0, 1},
    {"higher_order.auto_functionalized_v2", WrappedCall::Kind::AutoFunctionalizedV2, 0, 1},
});

}  // namespace

std::optional<WrappedCall> WrappedCall::of(const Node& node) {
  const auto* signature = std::ranges::find(kWrappers, node.op(), &Wrapper::op);
  if (signature == kWrappers.end() || node.arguments().size() < signature->ownArguments ||
      node.hasSubgraphs()) {
    return std::nullopt;
  }
  // The IR keeps an operator as the JSON string that it was saved as.
  constexpr std::string_view kPrefix = "\"torch.ops.";
  const auto* target = node.arguments()[signature->operatorAt].argument.as<OpaqueArgument>();
  if (target == nullptr || target->tag != "as_operator" || !target->body.starts_with(kPrefix))
    return std::nullopt;
  const bool hasToken = node.self() != nullptr && node.self()->tensorType() != nullptr &&
                        !node.results().empty() && node.results().front()->tensorType() != nullptr;
  if (signature->kind == WrappedCall::Kind::WithEffects && !hasToken) return std::nullopt;
  return WrappedCall{signature->kind,
                     target->body.substr(kPrefix.size(), target->body.size() - kPrefix.size() - 1),
                     std::span(node.arguments()).subspan(signature->ownArguments)};
}

std::string operatorCalledBy(const Node& node) {
  const std::optional<WrappedCall> call = WrappedCall::of(node);
  return call ? call->op : node.op();
}

Value* tokenOf(const Node& node) {
  const std::optional<WrappedCall> call = WrappedCall::of(node);
  return call && call->kind == WrappedCall::Kind::WithEffects ? node.self() : nullptr;
}

}  // namespace pt2opt
