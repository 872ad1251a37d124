#include "run/instance.h"

#include <unordered_map>
#include <unordered_set>

namespace pt2opt {
namespace {

void nameValues(const Graph& graph, const std::string& prefix,
                std::unordered_set<std::string>& taken, IdMap<Value, std::string>& names) {
  for (const Node& node : graph.nodes()) {
    for (const auto& result : node.results()) {
      std::string name = taken.contains(result->name) ? prefix + result->name : result->name;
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

Tensor Instance::privately(Tensor tensor, Copies& copies) {
  if (!tensor.hasValues()) return tensor;
  StoragePtr& copy = copies[tensor.storage];
  if (!copy) copy = memoryStorage(tensor.storage->readCopy());
  tensor.storage = copy;
  return tensor;
}

Instance::Outcome Instance::call(const std::vector<Datum>& userInputs) {
  Outcome outcome{.inputs = userInputs};
  Copies copies;
  for (Datum& input : outcome.inputs) {
    if (Tensor* tensor = input.tensor()) *tensor = privately(*tensor, copies);
  }
  std::vector<Datum> inputs;
  std::unordered_map<std::string_view, Datum> passed;
  auto next = outcome.inputs.begin();
  for (const auto& input : program_.graph().inputs()) {
    if (input->is(InputKind::User)) {
      inputs.push_back(passed[input->name] = *next++);
    } else {
      inputs.push_back(input->isStored() && input->isUsed() ? Datum{stateOf(input->spec->fqn)}
                                                            : Datum::unknown());
    }
  }

  std::vector<Datum> outputs = interpreter_.run(program_.graph(), std::move(inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputSpec& spec = program_.outputSpecs[i];
    if (!spec.isMutation()) {
      if (spec.kind != OutputKind::Token) outcome.results.push_back(std::move(outputs[i]));
      continue;
    }
    const Datum target =
        spec.targetsStored() ? Datum{stateOf(spec.target)} : passed.at(spec.target);
    if (target.asTensor().hasValues() && outputs[i].asTensor().hasValues())
      backend_.apply("aten.copy_.default", {target, outputs[i]});
  }
  return outcome;
}

IdMap<Value, std::string> uniqueNames(const Program& program) {
  IdMap<Value, std::string> names;
  std::unordered_set<std::string> taken;
  nameValues(program.graph(), "", taken, names);
  return names;
}

}  // namespace pt2opt
