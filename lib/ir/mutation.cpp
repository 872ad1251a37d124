#include "ir/mutation.h"

#include <algorithm>
#include <unordered_set>

namespace pt2opt {

Use MutableValue::pin() {
  value_.pinned_ = true;
  return Use(value_);
}

void MutableValue::renewPin() {
  value_.pinned_ =
      std::ranges::any_of(value_.uses(), [](const Use& use) { return use.user() == nullptr; });
}

void MutableValue::replaceUsesWith(Value& other) {
  while (value_.firstUse_ != nullptr && &other != &value_) value_.firstUse_->set(other);
}

void MutableNode::editArguments(FunctionRef<void(std::vector<NamedArgument>&)> edit) {
  edit(node_.arguments_);
  node_.hasSubgraphs_ = std::ranges::any_of(node_.arguments_, [](const NamedArgument& named) {
    return named.argument.as<Subgraph>() != nullptr;
  });
  for (NamedArgument& named : node_.arguments_) adopt(named.argument);
}

void MutableNode::adopt(Argument& argument) {
  if (auto* use = argument.as<Use>()) use->user_ = &node_;
  if (auto* subgraph = argument.as<Subgraph>()) subgraph->graph->owner_ = &node_;
  if (auto* list = argument.as<List>()) {
    for (Argument& item : list->items) adopt(item);
  }
}

void MutableNode::addReturn(Return::Form form, std::vector<std::unique_ptr<Value>> values) {
  node_.returns_.push_back({form, values.size()});
  for (std::unique_ptr<Value>& value : values) {
    value->graph_ = node_.graph_;
    value->producer_ = &node_;
    node_.results_.push_back(std::move(value));
  }
}

Value& MutableNode::addResult(std::string name, Type type) {
  std::vector<std::unique_ptr<Value>> values;
  values.push_back(mutate(node_.graph()).makeValue(std::move(name), std::move(type)));
  addReturn(Return::Form::Single, std::move(values));
  return *node_.results_.back();
}

void MutableNode::eraseResult(size_t index) {
  node_.results_.erase(node_.results_.begin() + static_cast<ptrdiff_t>(index));
  auto owner = node_.returns_.begin();
  for (; index >= owner->count; ++owner) index -= owner->count;
  if (--owner->count == 0) node_.returns_.erase(owner);
}

std::unique_ptr<Value> MutableGraph::makeValue(std::string name, Type type) const {
  return std::make_unique<Value>(graph_.ids_->values++, std::move(name), std::move(type));
}

Value& MutableGraph::addInput(std::unique_ptr<Value> input) {
  input->graph_ = &graph_;
  return *graph_.inputs_.emplace_back(std::move(input));
}

void MutableGraph::eraseInputsIf(FunctionRef<bool(const Value&)> doomed) {
  std::erase_if(graph_.inputs_, [&](const auto& input) { return doomed(*input); });
}

void MutableGraph::sortInputsBy(FunctionRef<int(const Value&)> rank) {
  std::ranges::stable_sort(graph_.inputs_, {}, [&](const auto& input) { return rank(*input); });
}

Node& MutableGraph::insertBefore(const Node& next) {
  const auto node = graph_.nodes_.emplace(placeOf(next), graph_.ids_->nodes++, graph_);
  node->place_ = node;
  return *node;
}

void MutableGraph::takeCalls(Graph& other, const Node& next) {
  for (Node& node : other.nodes_) {
    node.graph_ = &graph_;
    for (const auto& result : node.results_) result->graph_ = &graph_;
  }
  graph_.nodes_.splice(placeOf(next), other.nodes_);
}

Value& addStored(Program& program, std::string valueName, InputSpec spec, Tensor tensor) {
  Value& input = mutate(program.graph()).addInput(std::move(valueName), TensorType::of(tensor));
  program.state[spec.fqn] = {.tensor = std::move(tensor),
                             .inStateDict = spec.inStateDict(),
                             .isParameter = spec.kind == InputKind::Parameter};
  mutate(input).spec = std::make_unique<InputSpec>(std::move(spec));
  return input;
}

void eraseStoredIf(Program& program, FunctionRef<bool(const Value&)> doomed) {
  std::unordered_set<std::string> abandoned;
  mutate(program.graph()).eraseInputsIf([&](const Value& input) {
    if (!input.isStored() || input.isUsed() || !doomed(input)) return false;
    abandoned.insert(input.spec()->fqn);
    return true;
  });
  if (abandoned.empty()) return;
  for (const auto& input : program.graph().inputs()) abandoned.erase(input->spec()->fqn);
  for (const std::string& fqn : abandoned) program.state.erase(fqn);
}

void sortInputs(Program& program) {
  mutate(program.graph()).sortInputsBy([](const Value& input) {
    return static_cast<int>(input.is(InputKind::Object) ? InputKind::Constant : input.spec()->kind);
  });
}

}  // namespace pt2opt
