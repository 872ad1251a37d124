#include "ir/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ir/symbolic/symbols.h"
#include "support/error.h"

namespace pt2opt {
namespace {

class GraphVerifier {
 public:
  void verify(const Graph& graph) {
    std::unordered_set<std::string_view> names(2 * (graph.inputs().size() + graph.nodes().size()));
    const auto define = [&](const Value& value) {
      if (!value.name().empty() && !names.insert(value.name()).second) {
        throw inputError(fmt::format("the name '{}' is defined twice", value.name()));
      }
      const TensorType* type = value.tensorType();
      if (type != nullptr && type->layout == Layout::Strided &&
          type->sizes.size() != type->strides.size()) {
        throw inputError(fmt::format("'{}' has {} sizes but {} strides", value.name(),
                                     type->sizes.size(), type->strides.size()));
      }
      definedIn_[value] = &graph;
    };
    for (const auto& input : graph.inputs()) define(*input);
    for (const Node& node : graph.nodes()) {
      verifyUses(node);
      for (const Graph* subgraph : node.subgraphs()) verify(*subgraph);
      for (const auto& result : node.results()) define(*result);
    }
    verifyUses(graph.exit());
  }

 private:
  void verifyUses(const Node& node) const {
    const auto verifySlot = [&](const Argument& slot) {
      const Use& use = *slot.as<Use>();
      if (use.user() != &node)
        throw inputError(fmt::format("a use in '{}' has another user", node.name()));
      if (definedIn_.get(use.value()) != &node.graph() && !use.value().is(InputKind::Inline)) {
        throw inputError(fmt::format("node '{}' reads '{}' before it is defined", node.name(),
                                     use.value().name()));
      }
    };
    for (const NamedArgument& named : node.arguments()) forEachSlot(named.argument, verifySlot);
  }

  IdMap<Value, const Graph*> definedIn_;
};

void verifyStoredInput(const Program& program, const Value& input) {
  const InputSpec& spec = *input.spec();
  const auto fail = [&](const std::string& cause) {
    return inputError(fmt::format("{} '{}' {}", nameOf(spec.kind), spec.fqn, cause));
  };
  const auto found = program.state.find(spec.fqn);
  if (found == program.state.end())
    throw fail("is in the signature but not among the stored tensors");
  if (spec.kind == InputKind::Object || found->second.form != Stored::Form::Tensor) return;

  const Tensor& tensor = found->second.tensor;
  const TensorType* type = input.tensorType();
  const auto agrees = [](const SymInt& recorded, int64_t size) {
    return recorded.expr || recorded.is(size);
  };
  if (type == nullptr || type->dtype != tensor.dtype ||
      !std::ranges::equal(type->sizes, tensor.geometry.sizes, agrees)) {
    throw fail(fmt::format("is stored as {}, but the graph takes {}", toString(tensor),
                           toString(input.type())));
  }
}

void verifyOutputs(const Program& program) {
  const std::vector<NamedArgument>& outputs = program.graph().outputs();
  if (outputs.size() != program.outputSpecs.size()) {
    throw inputError(fmt::format("the graph has {} outputs but its signature {}", outputs.size(),
                                 program.outputSpecs.size()));
  }
  std::unordered_set<std::string_view> fqns;
  std::unordered_set<std::string_view> names;
  for (const auto& input : program.graph().inputs()) {
    if (input->isStored()) fqns.insert(input->spec()->fqn);
    if (input->is(InputKind::User)) names.insert(input->name());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputSpec& spec = program.outputSpecs[i];
    if (!spec.isMutation() && !spec.targetsStored()) continue;
    if (!(spec.targetsStored() ? fqns : names).contains(spec.target)) {
      throw inputError(fmt::format("output {} is a {} of '{}', which is no input", i,
                                   nameOf(spec.kind), spec.target));
    }
    if (outputs[i].argument.value() == nullptr) {
      throw inputError(fmt::format("output {} is a {} but no tensor", i, nameOf(spec.kind)));
    }
  }
}

}  // namespace

void verify(const Program& program) {
  GraphVerifier().verify(program.graph());
  for (const auto& [fqn, stored] : program.state) {
    const Tensor& tensor = stored.tensor;
    if (tensor.fitsStorage()) continue;
    throw inputError(
        fmt::format("tensor '{}' ({}, strides {}, offset {}) does not fit its storage of {} bytes",
                    fqn, toString(tensor), toString(tensor.geometry.strides),
                    tensor.geometry.offset, tensor.hasValues() ? tensor.storage->size() : 0));
  }
  for (const auto& input : program.graph().inputs()) {
    if (!input->spec())
      throw inputError(fmt::format("input '{}' is not in the signature", input->name()));
    if (input->isStored()) verifyStoredInput(program, *input);
  }
  verifyOutputs(program);
  verifySymbols(program);
}

}  // namespace pt2opt
