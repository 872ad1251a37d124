// The edits that take values and calls across the edges of subgraphs.

#include <unordered_map>
#include <unordered_set>

#include "infer/propagation.h"
#include "io/schema/tuple_returns.h"
#include "ir/mutation.h"
#include "ir/ops/higher_order.h"
#include "ir/straight_line.h"
#include "pass/rewriter.h"
#include "pass/subgraph_operands.h"

namespace pt2opt {
namespace {

bool encloses(const Graph& outer, const Graph& graph) {
  return &outer == &graph || (graph.owner() != nullptr && encloses(outer, graph.owner()->graph()));
}

Value& passOut(Value& inner, Rewriter& rewriter) {
  Graph& body = inner.graph();
  Node& region = *body.owner();
  for (const auto& result : region.results()) {
    if (&originOf(*result) == &originOf(inner)) return *result;
  }
  const bool wasNamedByResult = !givesTuple(region) && !region.ownName().empty();
  if (region.results().empty()) mutate(region).regroupResults({});
  mutate(body.exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
    if (region.results().empty()) outputs.clear();
    outputs.push_back({"", Argument::of(inner)});
  });
  const bool isFree = !definesName(region.graph(), inner.name());
  Value& result = mutate(region).addResult(
      isFree ? inner.name() : rewriter.names().valueName(inner.name()), inner.type());
  setTupleFlags(mutate(region), rewriter.program().origin);
  if (wasNamedByResult) mutate(region).ownName = rewriter.names().valueName(stemOf(region));
  return result;
}

Value& passIn(Graph& body, Value& outer, NameSupply& names) {
  if (&outer.graph() == &body) return outer;
  Value& operand = passIn(body.owner()->graph(), outer, names);
  const bool isTaken = definesName(body, operand.name());
  const size_t count = body.inputs().size();
  Value& inner = passInto(body, operand);
  if (isTaken && body.inputs().size() > count) mutate(inner).name = names.valueName(inner.name());
  return inner;
}

using TakenNames = std::unordered_set<std::string>;

TakenNames namesIn(const Graph& graph) {
  TakenNames names;
  forEachValue(graph, [&](const Value& value) { names.insert(value.name()); });
  for (const Node& node : graph.nodes()) {
    names.insert(node.ownName());
    for (const NamedArgument& named : node.arguments()) {
      if (const auto* subgraph = named.argument.as<Subgraph>()) names.insert(subgraph->name);
    }
  }
  return names;
}

/// Renames whatever in the branch has a name that is `taken` in the graph of `cond`, and gives the
/// module stack of `cond` to the calls that lack it.
void prepareToMoveOut(Graph& branch, const Node& cond, TakenNames& taken, NameSupply& supply) {
  constexpr std::string_view kModuleStack = "nn_module_stack";
  const auto makeFree = [&](std::string& name) {
    for (const std::string wanted = name; !name.empty() && !taken.insert(name).second;)
      name = supply.valueName(wanted);
  };
  const std::string_view stack = cond.metadata().get(kModuleStack);
  for (Node& node : branch.nodes()) {
    MutableNode fields = mutate(node);
    const bool isNamedByResult =
        node.result() != nullptr && node.ownName() == node.result()->name();
    for (const auto& result : node.results()) makeFree(mutate(*result).name);
    isNamedByResult ? void(fields.ownName = node.result()->name()) : makeFree(fields.ownName);
    fields.editArguments([&](std::vector<NamedArgument>& arguments) {
      for (NamedArgument& named : arguments) {
        if (auto* subgraph = named.argument.as<Subgraph>()) makeFree(subgraph->name);
      }
    });
    if (!node.metadata().get(kModuleStack).starts_with(stack))
      fields.metadata.set(kModuleStack, stack);
  }
}

}  // namespace

Value& Edits::reach(Graph& graph, Value& input) {
  if (graph.owner() == nullptr || !input.isStored() || input.is(InputKind::Inline)) return input;
  Value*& inside = pending_.reached[{&graph, &input}];
  if (inside == nullptr) inside = &passInto(graph, input);
  noteChange();
  return *inside;
}

Value& Edits::bringInto(Graph& graph, Value& value) {
  if (value.is(InputKind::Inline)) return value;
  noteChange();
  Value* outer = &value;
  while (!encloses(outer->graph(), graph)) outer = &passOut(*outer, rewriter_);
  return passIn(graph, *outer, rewriter_.names());
}

void Edits::inlineBranches(const std::vector<std::pair<Node*, bool>>& conds) {
  // A `cond` whose branches give different sizes has data-dependent results. Those sizes are now
  // known, so the types downstream are derived anew.
  TypePropagation propagation(program(), [&]() -> Backend& { return rewriter_.backend(); });
  const auto forwardTo = [&](Value& value, const Argument& other) {
    if (Value* source = other.value()) {
      if (toString(value.type()) != toString(source->type())) propagation.markChanged(*source);
      mutate(value).replaceUsesWith(*source);
    }
    while (value.isUsed()) rewire(*(*value.uses().begin()).user(), value, other);
  };
  std::unordered_map<const Graph*, TakenNames> names;
  for (const auto& [cond, isTrue] : conds) {
    const auto [taken, isNew] = names.try_emplace(&cond->graph());
    if (isNew) taken->second = namesIn(cond->graph());
    const HigherOrderCall call = HigherOrderCall::of(*cond).value();
    Graph& branch = *call.bodies[isTrue ? 0 : 1];
    prepareToMoveOut(branch, *cond, taken->second, rewriter_.names());
    for (size_t i = 0; i < call.operands.size(); ++i)
      forwardTo(*branch.inputs()[i], *call.operands[i]);
    mutate(cond->graph()).takeCalls(branch, *cond);
    auto result = cond->results().begin();
    for (const NamedArgument& output : branch.outputs()) {
      if (output.argument.literal<None>() == nullptr) forwardTo(**result++, output.argument);
    }
    dropArguments(branch.exit());
  }
  propagation.run();
}

}  // namespace pt2opt
