#include "report/neighbourhood.h"

#include <utility>

#include "ir/names.h"
#include "support/error.h"
#include "support/text.h"

namespace pt2opt {

NodeFilter neighbourhood(const Program& program, const std::vector<std::string>& globs, int depth) {
  IdMap<Node, bool> isShown;
  std::vector<const Node*> frontier;
  const auto reach = [&](const Node* node) {
    if (node != nullptr && !std::exchange(isShown[*node], true)) frontier.push_back(node);
  };
  const auto reachUsers = [&](const Value& value) {
    for (const Use& use : value.uses()) reach(use.user());
  };
  std::vector<std::string> names;
  forEachNode(program.graph(), [&](const Node& node) {
    names.push_back(node.name());
    if (matchesNode(globs, node)) reach(&node);
  });
  for (const auto& input : program.graph().inputs()) {
    if (matchesInput(globs, *input)) reachUsers(*input);
  }
  if (frontier.empty()) {
    throw usageError("--node " + join(globs, ", ") + " matches no call",
                     suggest(globs.front(), names));
  }

  for (int step = 0; step < depth && !frontier.empty(); ++step) {
    for (const Node* node : std::exchange(frontier, {})) {
      node->forEachOperand([&](const Value& operand) { reach(operand.producer()); });
      for (const auto& result : node->results()) reachUsers(*result);
    }
  }
  return [shown = std::move(isShown)](const Node& node) { return shown.get(node); };
}

}  // namespace pt2opt
