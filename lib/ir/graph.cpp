#include "ir/graph.h"

#include <algorithm>

namespace pt2opt {

const std::string& Node::name() const {
  if (!ownName_.empty()) return ownName_;
  return results_.empty() ? op() : results_.front()->name();
}

const Argument* Node::argument(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &NamedArgument::name);
  return found == arguments_.end() ? nullptr : &found->argument;
}

void Node::forEachOperand(FunctionRef<void(Value&)> visit) const {
  for (const NamedArgument& named : arguments_) {
    pt2opt::forEachSlot(named.argument, [&](const Argument& slot) { visit(*slot.value()); });
    if (const auto* opaque = named.argument.as<OpaqueArgument>()) {
      for (const Use& mention : opaque->mentions) visit(mention.value());
    }
  }
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  if (!hasSubgraphs_) return graphs;
  for (const NamedArgument& named : arguments_) {
    if (const auto* subgraph = named.argument.as<Subgraph>())
      graphs.push_back(subgraph->graph.get());
  }
  return graphs;
}

bool Node::isUsed() const {
  return std::ranges::any_of(results_, [](const auto& result) { return result->isUsed(); });
}

void forEachGraph(Graph& graph, FunctionRef<void(Graph&)> visit) {
  visit(graph);
  for (const Node& node : graph.nodes()) {
    for (Graph* subgraph : node.subgraphs()) forEachGraph(*subgraph, visit);
  }
}

void forEachGraph(const Graph& graph, FunctionRef<void(const Graph&)> visit) {
  visit(graph);
  for (const Node& node : graph.nodes()) {
    for (const Graph* subgraph : node.subgraphs()) forEachGraph(*subgraph, visit);
  }
}

void forEachNode(Graph& graph, FunctionRef<void(Node&)> visit) {
  for (Node& node : graph.nodes()) {
    visit(node);
    for (Graph* subgraph : node.subgraphs()) forEachNode(*subgraph, visit);
  }
}

void forEachNode(const Graph& graph, FunctionRef<void(const Node&)> visit) {
  for (const Node& node : graph.nodes()) {
    visit(node);
    for (const Graph* subgraph : node.subgraphs()) forEachNode(*subgraph, visit);
  }
}

void forEachValue(const Graph& graph, FunctionRef<void(Value&)> visit) {
  for (const auto& input : graph.inputs()) visit(*input);
  for (const Node& node : graph.nodes()) {
    for (const auto& result : node.results()) visit(*result);
  }
}

}  // namespace pt2opt
