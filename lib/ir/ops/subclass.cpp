#include "ir/ops/subclass.h"

#include <algorithm>

#include "ir/ops/higher_order.h"
#include "support/limits.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The operand that an input of a subgraph stands for in every run of it; else null.
const Value* passedFor(const Value& input) {
  const Node* owner = input.graph().owner();
  const std::optional<HigherOrderCall> call =
      owner != nullptr ? HigherOrderCall::of(*owner) : std::nullopt;
  if (!call) return nullptr;
  for (size_t i = call->firstShared; i < call->operands.size(); ++i) {
    if (input.graph().inputs()[i].get() == &input) return call->operands[i]->value();
  }
  return nullptr;
}

}  // namespace

const std::string* accessedAttribute(const Node& node) {
  const bool isAccess = node.op() == "export.access_subclass_inner_tensor.default" &&
                        node.arguments().size() == 2 && node.self() != nullptr &&
                        node.result() != nullptr;
  return isAccess ? node.arguments()[1].argument.literal<std::string>() : nullptr;
}

bool fitsAccess(const Tensor& tensor, const Node& access) {
  const TensorType* type = access.result()->tensorType();
  return type != nullptr && type->dtype == tensor.dtype &&
         std::ranges::equal(type->sizes, tensor.geometry.sizes, &SymInt::is);
}

std::string innerName(const Program& program, std::string_view fqn, std::string_view path) {
  const auto isTaken = [&](const std::string& name) {
    const auto below = program.state.lower_bound(name + ".");
    return program.state.contains(name) ||
           (below != program.state.end() && below->first.starts_with(name + ".")) ||
           std::ranges::count(program.moduleCalls, name, &ModuleCall::fqn) > 0;
  };
  const std::string stem = std::string(fqn) + "_" + replaceAll(path, ".", "_");
  std::string name = stem;
  for (int number = 1; isTaken(name); ++number) name = stem + "_" + std::to_string(number);
  return name;
}

SubclassPart SubclassPart::of(const Program& program, const Value& value) {
  SubclassPart part;
  const Value* source = &value;
  for (int step = 0; source != nullptr && !source->isStored() && step < limits::kNesting; ++step) {
    const Node* producer = source->producer();
    if (producer == nullptr) {
      source = passedFor(*source);
    } else if (const std::string* attribute = accessedAttribute(*producer)) {
      part.path.insert(0, part.path.empty() ? *attribute : *attribute + ".");
      source = producer->self();
    } else {
      return {};
    }
  }
  if (source == nullptr || !source->isStored()) return {};
  const Stored& stored = program.storedFor(*source);
  if (stored.form != Stored::Form::Subclass) return {};
  part.input = source;
  const auto found = stored.innerTensors.find(part.path);
  if (found != stored.innerTensors.end() && value.producer() != nullptr &&
      fitsAccess(found->second, *value.producer())) {
    part.tensor = &found->second;
  }
  return part;
}

}  // namespace pt2opt
