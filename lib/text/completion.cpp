#include "text/completion.h"

#include <unordered_set>

#include "io/schema/tuple_returns.h"
#include "ir/mutation.h"
#include "ir/names.h"
#include "support/limits.h"
#include "support/text.h"
#include "target/linear_claims.h"
#include "text/interface.h"

namespace pt2opt::text {
namespace {

constexpr std::string_view kModuleStack = "nn_module_stack";
constexpr std::string_view kRootModule = "L__self__,,torch.nn.modules.module.Module";

/// `unflatten` needs each call to name a module, and the calls of a module to follow one another.
void joinModuleOf(const Node* neighbour, Node& call) {
  if (!call.metadata().get(kModuleStack).empty()) return;
  const std::string_view stack =
      neighbour != nullptr ? neighbour->metadata().get(kModuleStack) : "";
  mutate(call).metadata.set(
      kModuleStack, stack.empty() || stack.size() > limits::kInheritedBytes ? kRootModule : stack);
}

/// A type that a note has on record for a name must not overrule a line that now defines it.
void dropShadowedSpares(Graph& graph) {
  if (graph.spareTypes().empty()) return;
  std::unordered_set<std::string_view> defined;
  forEachValue(graph, [&](const Value& value) { defined.insert(value.name()); });
  std::erase_if(mutate(graph).spareTypes,
                [&](const auto& spare) { return defined.contains(spare.first); });
}

/// In PyTorch's graph a subgraph is a node too, and so is a call that gives a tuple. Each needs a
/// name that nothing else there has: of two subgraphs with one name, only the last would ever run.
class Namer {
 public:
  Namer(const Graph& graph, NameSupply& supply) : supply_(supply) {
    forEachValue(graph, [&](const Value& value) {
      taken_.insert(value.name());
      if (value.isStored()) taken_.emplace(split(value.spec()->fqn, '.').front());
    });
  }

  void nameSubgraphs(Node& call) {
    mutate(call).editArguments([&](std::vector<NamedArgument>& arguments) {
      for (NamedArgument& named : arguments) {
        auto* subgraph = named.argument.as<Subgraph>();
        if (subgraph == nullptr) continue;
        subgraph->name =
            claim(subgraph->name + (isModuleAttribute(subgraph->name) ? "_graph" : ""));
      }
    });
  }

  void nameCall(Node& call, bool isIntact) {
    if (isIntact && (call.ownName().empty() || !givesTuple(call))) return;
    mutate(call).ownName = !givesTuple(call)
                               ? call.result()->name()
                               : claim(isIntact ? call.ownName() : supply_.valueName(stemOf(call)));
  }

 private:
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = supply_.valueName(wanted);
    return name;
  }

  NameSupply& supply_;
  std::unordered_set<std::string> taken_;
};

}  // namespace

void completeCalls(Program& program, const SourceMap& source) {
  // Older schemas have no names for calls, and their loaders reject them.
  bool namesCalls =
      program.origin.schemaMajor == Origin::kMajor && program.origin.schemaMinor >= Origin::kMinor;
  forEachNode(program.graph(), [&](const Node& call) { namesCalls |= !call.ownName().empty(); });
  NameSupply supply(program);
  forEachGraph(program.graph(), [&](Graph& graph) {
    dropShadowedSpares(graph);
    Namer namer(graph, supply);
    const Node* neighbour = graph.owner();
    for (Node& call : graph.nodes()) {
      const bool isIntact = source.lines.get(call).isIntact;
      if (!isIntact) {
        joinModuleOf(neighbour, call);
        setTupleFlags(mutate(call), program.origin);
      }
      namer.nameSubgraphs(call);
      if (namesCalls) namer.nameCall(call, isIntact);
      neighbour = &call;
    }
  });
  for (const LinearClaim& layer : findLinearClaims(program.graph())) {
    if (layer.isWhole()) continue;
    for (Node* call : layer.calls) withdrawClaim(mutate(*call).metadata);
  }
}

}  // namespace pt2opt::text
