#include "analysis/checks.h"

#include <algorithm>
#include <ranges>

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

IdMap<Node, bool> anchoringChecks(const Program& program, const Analysis& analysis) {
  IdMap<Node, bool> anchors;
  if (!analysis.hasPinnedValues()) return anchors;
  const IdMap<Value, bool> isNeeded = neededForOutputs(program.graph());
  IdMap<Value, bool> followsFromLoose;
  for (const Node& node : program.graph().nodes()) {
    bool readsLoose = false;
    node.forEachOperand([&](const Value& operand) { readsLoose |= followsFromLoose.get(operand); });
    for (const auto& result : node.results())
      followsFromLoose[*result] = readsLoose || (result->isPinned() && !isNeeded.get(*result));
    if (!readsLoose) continue;
    const auto mark = [&](const Node& call) { anchors[call] = analysis.effects(call).isCheck; };
    mark(node);
    for (const Graph* body : node.subgraphs()) forEachNode(*body, mark);
  }
  return anchors;
}

}  // namespace pt2opt
