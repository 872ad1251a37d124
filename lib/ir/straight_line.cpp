#include "ir/straight_line.h"

#include <algorithm>
#include <unordered_set>

#include "ir/ops/higher_order.h"
#include "ir/ops/wrapped_call.h"

namespace pt2opt {
namespace {

std::optional<HigherOrderCall> asRegion(const Node* node) {
  std::optional<HigherOrderCall> call = node != nullptr ? HigherOrderCall::of(*node) : std::nullopt;
  return call && call->isRegion() ? call : std::nullopt;
}

void addCalls(Graph& graph, std::vector<Node*>& line) {
  for (Node& node : graph.nodes()) {
    if (const std::optional<HigherOrderCall> region = asRegion(&node)) {
      addCalls(*region->bodies.front(), line);
    } else {
      line.push_back(&node);
    }
  }
}

/// One step of originOf(). Null if `value` is neither an input of a region's body nor a result of a
/// region, or if it stands for a literal.
Value* acrossEdge(const Value& value) {
  const Node* producer = value.producer();
  const auto region = asRegion(producer != nullptr ? producer : value.graph().owner());
  if (!region) return nullptr;
  const Graph& body = *region->bodies.front();
  if (producer == nullptr) return region->operands[placeOf(value)]->value();
  // An output that is None has no result.
  size_t place = placeOf(value);
  for (const NamedArgument& output : body.outputs()) {
    if (output.argument.literal<None>() == nullptr && place-- == 0) return output.argument.value();
  }
  return nullptr;
}

void nameValues(const Graph& graph, const std::string& prefix,
                std::unordered_set<std::string>& taken, IdMap<Value, std::string>& names) {
  for (const Node& node : graph.nodes()) {
    for (const auto& result : node.results()) {
      std::string name = taken.contains(result->name()) ? prefix + result->name() : result->name();
      while (!taken.insert(name).second) name += '\'';
      names[*result] = std::move(name);
    }
  }
  for (const Node& node : graph.nodes()) {
    for (const NamedArgument& named : node.arguments()) {
      if (const auto* subgraph = named.argument.as<Subgraph>())
        nameValues(*subgraph->graph, prefix + subgraph->name + ".", taken, names);
    }
  }
}

}  // namespace

std::vector<Node*> straightLine(const Program& program) {
  std::vector<Node*> line;
  addCalls(program.graph().exit().graph(), line);
  return line;
}

size_t placeOf(const Value& value) {
  const auto& values =
      value.producer() != nullptr ? value.producer()->results() : value.graph().inputs();
  return std::ranges::find(values, &value, &std::unique_ptr<Value>::get) - values.begin();
}

Value& originOf(Value& value) {
  Value* origin = &value;
  while (Value* other = acrossEdge(*origin)) origin = other;
  return *origin;
}

void forEachRead(const Node& call, FunctionRef<void(Value&)> visit) {
  const Value* token = tokenOf(call);
  call.forEachOperand([&](Value& operand) {
    // A token only orders calls.
    if (&operand != token) visit(originOf(operand));
  });
  const auto visitInline = [&](const Node& inner) {
    inner.forEachOperand([&](Value& operand) {
      if (operand.is(InputKind::Inline)) visit(operand);
    });
  };
  for (const Graph* body : call.subgraphs()) {
    forEachGraph(*body, [&](const Graph& graph) {
      std::ranges::for_each(graph.nodes(), visitInline);
      visitInline(graph.exit());
    });
  }
}

IdMap<Value, std::string> uniqueNames(const Program& program) {
  IdMap<Value, std::string> names;
  std::unordered_set<std::string> taken;
  for (const auto& input : program.graph().inputs()) taken.insert(names[*input] = input->name());
  nameValues(program.graph(), "", taken, names);
  return names;
}

ValuesByName valuesByName(const Program& program) {
  ValuesByName values;
  for (const auto& input : program.graph().inputs()) values.emplace(input->name(), input.get());
  const IdMap<Value, std::string> names = uniqueNames(program);
  forEachNode(program.graph(), [&](const Node& node) {
    for (const auto& result : node.results()) values.emplace(names.get(*result), result.get());
  });
  return values;
}

}  // namespace pt2opt
