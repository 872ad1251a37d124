#include "ir/preserved_calls.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/mutation.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The inputs and outputs that the signatures of one module list, and whether the graph agrees.
struct Boundary {
  std::set<const Value*> inputs;
  std::set<const Value*> outputs;
  bool holds = true;
};

/// A second call of a module has "@1" after its FQN.
std::string_view moduleOf(const ModuleCall& call) {
  return std::string_view(call.fqn).substr(0, call.fqn.find('@'));
}

/// Counts the leaves in a pytree's JSON, which are its nodes without a type.
size_t leavesIn(const std::string& tree) {
  return (tree.size() - replaceAll(tree, R"("type": null)", "").size()) /
         std::string_view(R"("type": null)").size();
}

}  // namespace

void dropSignature(ModuleCall& call) {
  std::vector<Value*> named;
  for (std::vector<Argument>* arguments : {&call.inputs, &call.outputs}) {
    for (const Argument& argument : *arguments)
      std::ranges::copy(valuesIn(argument), std::back_inserter(named));
    arguments->clear();
  }
  call.hasSignature = false;
  for (Value* value : named) mutate(*value).renewPin();
}

std::vector<std::string> dropUntrueSignatures(Program& program) {
  std::map<std::string_view, Boundary> boundaries;
  for (const ModuleCall& call : program.moduleCalls) {
    if (!call.hasSignature || call.fqn.empty()) continue;
    Boundary& boundary = boundaries[moduleOf(call)];
    for (const Argument& input : call.inputs) boundary.inputs.insert(input.value());
    for (const Argument& output : call.outputs) boundary.outputs.insert(output.value());
    boundary.holds &= leavesIn(call.inputTree) == call.inputs.size() &&
                      leavesIn(call.outputTree) == call.outputs.size();
  }
  if (boundaries.empty()) return {};

  // For each call, the preserved modules that it lies in. An input of the graph lies in none, as
  // the exit does.
  IdMap<Node, std::set<Boundary*>> around;
  IdMap<Value, bool> isRead;
  const auto visit = [&](const Node& call) {
    for (const ModuleFrame& frame : call.metadata().moduleStack()) {
      if (const auto found = boundaries.find(frame.path); found != boundaries.end())
        around[call].insert(&found->second);
    }
    call.forEachOperand([&](const Value& operand) {
      isRead[operand] = true;
      // `unflatten` finds the way for weights and sizes by itself.
      if (operand.isStored() || operand.tensorType() == nullptr) return;
      const std::set<Boundary*>& from =
          around.get(operand.producer() != nullptr ? *operand.producer() : program.graph().exit());
      for (Boundary* entered : around.get(call))
        entered->holds &= from.contains(entered) || entered->inputs.contains(&operand);
      for (Boundary* left : from)
        left->holds &= around.get(call).contains(left) || left->outputs.contains(&operand);
    });
  };
  std::ranges::for_each(program.graph().nodes(), visit);
  visit(program.graph().exit());

  // `run_decompositions()` fails on a result that only a signature still names.
  const auto isIdle = [&](const Value* value) {
    return value != nullptr && value->producer() != nullptr && !isRead.get(*value);
  };
  std::vector<std::string> dropped;
  for (ModuleCall& call : program.moduleCalls) {
    if (!call.hasSignature || call.fqn.empty()) continue;
    Boundary& boundary = boundaries[moduleOf(call)];
    boundary.holds &= std::ranges::none_of(std::exchange(boundary.outputs, {}), isIdle);
    if (boundary.holds) continue;
    dropSignature(call);
    dropped.push_back(call.fqn);
  }
  return dropped;
}

}  // namespace pt2opt
