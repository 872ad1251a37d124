#include "edit/regions.h"

#include <algorithm>

#include "io/schema/tuple_returns.h"
#include "ir/higher_order.h"
#include "ir/straight_line.h"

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
  const bool wasNamedByResult = !givesTuple(region) && !region.ownName.empty();
  if (region.results().empty()) region.regroupResults({});
  body.exit().editArguments([&](std::vector<NamedArgument>& outputs) {
    if (region.results().empty()) outputs.clear();
    outputs.push_back({"", Argument::of(inner)});
  });
  const bool isFree = !definesName(region.graph(), inner.name);
  Value& result =
      region.addResult(isFree ? inner.name : rewriter.names().valueName(inner.name), inner.type);
  setTupleFlags(region, rewriter.program().origin);
  if (wasNamedByResult) region.ownName = rewriter.names().valueName(stemOf(region));
  return result;
}

Value& passIn(Graph& body, Value& outer, Rewriter& rewriter) {
  if (&outer.graph() == &body) return outer;
  Value& operand = passIn(body.owner()->graph(), outer, rewriter);
  const bool isTaken = definesName(body, operand.name);
  const size_t count = body.inputs().size();
  Value& inner = passInto(body, operand);
  if (isTaken && body.inputs().size() > count) inner.name = rewriter.names().valueName(inner.name);
  return inner;
}

}  // namespace

Value& bringInto(Graph& graph, Value& value, Rewriter& rewriter) {
  if (value.is(InputKind::Inline)) return value;
  rewriter.noteChange();
  Value* outer = &value;
  while (!encloses(outer->graph(), graph)) outer = &passOut(*outer, rewriter);
  return passIn(graph, *outer, rewriter);
}

Value& copyBefore(const Node& next, Value& value, Rewriter& rewriter) {
  // ExecuTorch rejects a plain clone, unless its orders of dimensions are turned off.
  const bool isEdge = rewriter.program().origin.isEdge();
  return *rewriter
              .create(next, {.op = isEdge ? "aten.alias_copy" : "aten.clone",
                             .arguments = {Argument::of(bringInto(next.graph(), value, rewriter))},
                             .fallback = {value.type}})
              .result();
}

bool definesName(const Graph& graph, std::string_view name) {
  bool defines = std::ranges::count(graph.nodes(), name, &Node::ownName) > 0;
  forEachValue(graph, [&](const Value& value) { defines |= value.name == name; });
  return defines;
}

}  // namespace pt2opt
