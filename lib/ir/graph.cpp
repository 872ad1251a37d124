#include "ir/graph.h"

#include <algorithm>
#include <array>

#include "ir/traits.h"

namespace pt2opt {
namespace {

/// What each dialect puts before an operator's name.
constexpr std::array<std::string_view, 3> kOperatorPrefixes = {
    "torch.ops.", "executorch.exir.dialects.edge.ops.", "executorch.exir.dialects.backend.ops."};

}  // namespace

const std::string& Node::name() const {
  if (!ownName.empty()) return ownName;
  return results_.empty() ? op_ : results_.front()->name;
}

void Node::setTarget(std::string target) {
  target_ = std::move(target);
  const auto* prefix = std::ranges::find_if(
      kOperatorPrefixes, [&](std::string_view known) { return target_.starts_with(known); });
  const bool isOperator = prefix != kOperatorPrefixes.end();
  op_ = target_.substr(isOperator ? prefix->size() : 0);
  familyLength_ = isOperator ? op_.find('.', op_.find('.') + 1) : op_.size();
  traitBits_ = isOperator ? traitBitsOf(family()) : 0;
}

const Argument* Node::argument(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &NamedArgument::name);
  return found == arguments_.end() ? nullptr : &found->argument;
}

void Node::editArguments(FunctionRef<void(std::vector<NamedArgument>&)> edit) {
  edit(arguments_);
  hasSubgraphs_ = std::ranges::any_of(arguments_, [](const NamedArgument& named) {
    return named.argument.as<Subgraph>() != nullptr;
  });
  for (NamedArgument& named : arguments_) adopt(named.argument);
}

void Node::adopt(Argument& argument) {
  if (auto* use = argument.as<Use>()) use->user_ = this;
  if (auto* subgraph = argument.as<Subgraph>()) subgraph->graph->owner_ = this;
  if (auto* list = argument.as<List>()) {
    for (Argument& item : list->items) adopt(item);
  }
}

void Node::forEachSlot(FunctionRef<void(Argument&)> visit) {
  for (NamedArgument& named : arguments_) pt2opt::forEachSlot(named.argument, visit);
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

void Node::addReturn(Return::Form form, std::vector<std::unique_ptr<Value>> values) {
  returns_.push_back({form, values.size()});
  for (std::unique_ptr<Value>& value : values) {
    value->graph_ = graph_;
    value->producer_ = this;
    results_.push_back(std::move(value));
  }
}

Value& Node::addResult(std::string name, Type type) {
  std::vector<std::unique_ptr<Value>> values;
  values.push_back(graph_->makeValue(std::move(name), std::move(type)));
  addReturn(Return::Form::Single, std::move(values));
  return *results_.back();
}

void Node::eraseResult(size_t index) {
  results_.erase(results_.begin() + static_cast<ptrdiff_t>(index));
  auto owner = returns_.begin();
  for (; index >= owner->count; ++owner) index -= owner->count;
  if (--owner->count == 0) returns_.erase(owner);
}

std::unique_ptr<Value> Graph::makeValue(std::string name, Type type) const {
  return std::make_unique<Value>(ids_->values++, std::move(name), std::move(type));
}

Value& Graph::addInput(std::unique_ptr<Value> input) {
  input->graph_ = this;
  return *inputs_.emplace_back(std::move(input));
}

void Graph::eraseInputsIf(FunctionRef<bool(const Value&)> doomed) {
  std::erase_if(inputs_, [&](const auto& input) { return doomed(*input); });
}

void Graph::sortInputsBy(FunctionRef<int(const Value&)> rank) {
  std::ranges::stable_sort(inputs_, {}, [&](const auto& input) { return rank(*input); });
}

void Graph::takeCalls(Graph& other, const Node& next) {
  for (Node& node : other.nodes_) {
    node.graph_ = this;
    for (const auto& result : node.results_) result->graph_ = this;
  }
  nodes_.splice(&next == &exit_ ? nodes_.end() : next.place_, other.nodes_);
}

Node& Graph::insertAt(std::list<Node>::iterator place) {
  const auto node = nodes_.emplace(place, ids_->nodes++, *this);
  node->place_ = node;
  return *node;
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
