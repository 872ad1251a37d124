#include "ir/copy.h"

#include "ir/mutation.h"

namespace pt2opt {
namespace {

/// A new value or call takes the next id of its program, so the copier sets that before each.
class Copier {
 public:
  Copier(Ids& ids, CopyMap& map) : ids_(ids), map_(map) {}

  void copy(const Graph& graph, Graph& into) {
    MutableGraph fields = mutate(into);
    fields.spareTypes = graph.spareTypes();
    fields.hasFloatTable = graph.hasFloatTable();
    fields.passthrough = graph.passthrough();
    for (const auto& input : graph.inputs()) fields.addInput(copyOf(*input, into));
    for (const Node& node : graph.nodes()) {
      ids_.nodes = node.id();
      copy(node, fields.append());
    }
    copy(graph.exit(), into.exit());
  }

  /// With `pins`, the copy refers to its values by name, as a preserved call signature does.
  Argument copyOf(const Argument& argument, bool pins = false) {
    const auto useOf = [&](const Use& use, bool isByName) {
      Value& value = *map_.values.get(use.value());
      return isByName ? mutate(value).pin() : Use(value);
    };
    if (const auto* use = argument.as<Use>()) return {useOf(*use, pins)};
    if (const auto* list = argument.as<List>()) {
      List items{.of = list->of, .keys = list->keys};
      for (const Argument& item : list->items) items.items.push_back(copyOf(item, pins));
      return {std::move(items)};
    }
    if (const auto* opaque = argument.as<OpaqueArgument>()) {
      OpaqueArgument other{opaque->tag, opaque->body};
      for (const Use& mention : opaque->mentions) other.mentions.push_back(useOf(mention, true));
      return {std::move(other)};
    }
    const auto* subgraph = argument.as<Subgraph>();
    if (subgraph == nullptr) return argument;
    ids_.nodes = subgraph->graph->exit().id();
    Subgraph body{subgraph->name, std::make_shared<Graph>(ids_)};
    copy(*subgraph->graph, *body.graph);
    return {std::move(body)};
  }

 private:
  std::unique_ptr<Value> copyOf(const Value& value, Graph& graph) {
    ids_.values = value.id();
    std::unique_ptr<Value> other = mutate(graph).makeValue(value.name(), value.type());
    if (value.spec() != nullptr) mutate(*other).spec = std::make_unique<InputSpec>(*value.spec());
    map_.values[value] = other.get();
    return other;
  }

  void copy(const Node& node, Node& into) {
    map_.nodes[node] = &into;
    MutableNode fields = mutate(into);
    fields.setTarget(node.target());
    fields.ownName = node.ownName();
    fields.metadata = node.metadata();
    fields.passthrough = node.passthrough();
    if (node.quantization() != nullptr)
      fields.quantization = std::make_shared<QuantAnnotation>(*node.quantization());
    fields.editArguments([&](std::vector<NamedArgument>& arguments) {
      arguments.reserve(node.arguments().size());
      for (const NamedArgument& named : node.arguments())
        arguments.push_back({named.name, copyOf(named.argument), named.passed, named.passthrough});
    });
    std::vector<std::unique_ptr<Value>> results;
    for (const auto& result : node.results()) results.push_back(copyOf(*result, into.graph()));
    fields.addReturn(Return::Form::List, std::move(results));
    fields.regroupResults(node.returns());
  }

  Ids& ids_;
  CopyMap& map_;
};

}  // namespace

CopyMap CopyMap::identity(const Program& program) {
  CopyMap map;
  forEachGraph(program.graph(), [&](Graph& graph) {
    forEachValue(graph, [&](Value& value) { map.values[value] = &value; });
    for (Node& call : graph.nodes()) map.nodes[call] = &call;
    map.nodes[graph.exit()] = &graph.exit();
  });
  return map;
}

Program copyOf(const Program& program, CopyMap* map) {
  Program copy;
  static_cast<ProgramData&>(copy) = program;
  CopyMap ownMap;
  Copier copier(copy.graph().ids(), map != nullptr ? *map : ownMap);
  copier.copy(program.graph(), copy.graph());
  copy.graph().ids() = program.graph().ids();
  for (ModuleCall& call : copy.moduleCalls) {
    for (std::vector<Argument>* arguments : {&call.inputs, &call.outputs}) {
      for (Argument& argument : *arguments) argument = copier.copyOf(argument, true);
    }
  }
  return copy;
}

}  // namespace pt2opt
