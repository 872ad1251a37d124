#include "text/completion.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/linear_layers.h"
#include "ir/names.h"
#include "support/limits.h"
#include "support/text.h"

namespace pt2opt::text {
namespace {

constexpr std::string_view kModuleStack = "nn_module_stack";
constexpr std::string_view kRootModule = "L__self__,,torch.nn.modules.module.Module";

bool hasOneReturn(const Node& call) {
  return call.returns().size() == 1 && call.returns()[0].form == Return::Form::Single;
}

/// `unflatten` needs each call to name a module, and the calls of a module to follow one another.
void joinModuleOf(const Node* neighbour, Node& call) {
  if (!call.metadata.get(kModuleStack).empty()) return;
  const std::string_view stack = neighbour != nullptr ? neighbour->metadata.get(kModuleStack) : "";
  call.metadata.set(kModuleStack,
                    stack.empty() || stack.size() > limits::kInheritedBytes ? kRootModule : stack);
}

/// PyTorch has to be told whether the one result of a subgraph comes in a tuple.
void sayHowItReturns(Node& call, const Origin& origin) {
  const std::string key = R"("is_hop_single_tensor_return":)";
  const bool isSingle = contains(call.passthrough, key + "true");
  const bool needsToSay = call.op().starts_with("higher_order.") && hasOneReturn(call);
  call.passthrough = origin.predatesPyTorch27() ? ""
                                                : key + (!needsToSay ? "null"
                                                         : isSingle  ? "true"
                                                                     : "false");
}

/// A call is named as its result if it has just one, and otherwise unlike any value.
void nameCalls(Graph& graph, const SourceMap& source, NameSupply& supply) {
  std::unordered_set<std::string> taken;
  forEachValue(graph, [&](const Value& value) { taken.insert(value.name); });
  for (Node& call : graph.nodes()) {
    const bool isIntact = source.lines.get(call).isIntact;
    if (hasOneReturn(call) && !isIntact) call.ownName = call.result()->name;
    if (hasOneReturn(call) || (isIntact && call.ownName.empty())) continue;
    if (!isIntact || !taken.insert(call.ownName).second)
      call.ownName = supply.valueName(stemOf(call));
  }
}

}  // namespace

void completeCalls(Program& program, const SourceMap& source) {
  // Older schemas have no names for calls, and their loaders reject them.
  bool namesCalls =
      program.origin.schemaMajor == Origin::kMajor && program.origin.schemaMinor >= Origin::kMinor;
  forEachNode(program.graph(), [&](const Node& call) { namesCalls |= !call.ownName.empty(); });
  NameSupply supply(program);
  forEachGraph(program.graph(), [&](Graph& graph) {
    const Node* neighbour = graph.owner();
    for (Node& call : graph.nodes()) {
      if (!source.lines.get(call).isIntact) {
        joinModuleOf(neighbour, call);
        sayHowItReturns(call, program.origin);
      }
      neighbour = &call;
    }
    if (namesCalls) nameCalls(graph, source, supply);
  });
  for (const LinearLayer& layer : findLinearLayers(program.graph())) {
    if (!layer.isWhole()) layer.disclaim();
  }
}

}  // namespace pt2opt::text
