#include "ir/liveness.h"

#include <unordered_set>

namespace pt2opt {

LastUses findLastUses(const Graph& graph) {
  size_t index = graph.nodes().size();
  LastUses lastUses(index + 1);
  std::unordered_set<const Value*> seen;
  const auto note = [&](const Value& value) {
    if (!value.is(InputKind::Inline) && seen.insert(&value).second)
      lastUses[index].push_back(&value);
  };
  graph.exit().forEachOperand(note);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    --index;
    node->forEachOperand(note);
    for (const auto& result : node->results()) note(*result);
  }
  for (const auto& input : graph.inputs()) note(*input);
  return lastUses;
}

}  // namespace pt2opt
