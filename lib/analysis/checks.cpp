#include "analysis/checks.h"

#include <algorithm>
#include <ranges>

#include "analysis/views.h"

namespace pt2opt {
namespace {

/// The values of the top graph that its outputs depend on.
IdMap<Value, bool> neededForOutputs(const Graph& graph) {
  IdMap<Value, bool> isNeeded;
  const auto need = [&](const Value& value) { isNeeded[value] = true; };
  graph.exit().forEachOperand(need);
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (std::ranges::any_of(node.results(), [&](const auto& one) { return isNeeded.get(*one); }))
      node.forEachOperand(need);
  }
  return isNeeded;
}

}  // namespace

bool passesTypeCheck(const Node& check, const Analysis& analysis) {
  const Value& checked = *check.self();
  const TensorType* type = checked.tensorType();
  if (type == nullptr || analysis.trustIn(checked) < Trust::DType) return false;
  return std::ranges::all_of(check.arguments(), [&](const NamedArgument& named) {
    const Argument& argument = named.argument;
    if (argument.value() == &checked || argument.literal<None>() != nullptr) return true;
    if (const auto* dtype = argument.literal<DType>()) return *dtype == type->dtype;
    if (const auto* device = argument.literal<Device>()) return device->type == type->device.type;
    if (const auto* layout = argument.literal<Layout>()) return *layout == type->layout;
    const std::optional<Geometry> geometry = type->geometry();
    if (!geometry || analysis.trustIn(checked) < Trust::Sizes) return false;
    return named.name == "size"
               ? argument.integers() == geometry->sizes
               : argument.integers() == geometry->strides && hasExactRecord(checked, analysis);
  });
}

IdMap<Node, bool> anchoringChecks(const Program& program, const Analysis& analysis) {
  IdMap<Node, bool> anchors;
  if (!analysis.hasPinnedValues()) return anchors;
  const IdMap<Value, bool> isNeeded = neededForOutputs(program.graph());
  // A check is an anchor if it depends on a pinned value that no output needs.
  IdMap<Value, bool> followsFromUnneededPin;
  for (const Node& node : program.graph().nodes()) {
    bool follows = false;
    node.forEachOperand(
        [&](const Value& operand) { follows |= followsFromUnneededPin.get(operand); });
    for (const auto& result : node.results())
      followsFromUnneededPin[*result] = follows || (result->isPinned() && !isNeeded.get(*result));
    if (!follows) continue;
    const auto mark = [&](const Node& call) { anchors[call] = analysis.effects(call).isCheck; };
    mark(node);
    for (const Graph* body : node.subgraphs()) forEachNode(*body, mark);
  }
  return anchors;
}

}  // namespace pt2opt
