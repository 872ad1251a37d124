#include "eval/default_dtype.h"

#include <algorithm>

namespace pt2opt {
namespace {

bool isPythonFloat(const NamedArgument& named) {
  const Value* value = named.argument.value();
  const auto* scalar = value != nullptr ? std::get_if<ScalarType>(&value->type()) : nullptr;
  return named.argument.literal<double>() != nullptr ||
         (scalar != nullptr && scalar->kind == ScalarType::Kind::Float);
}

}  // namespace

bool takesFloatTensor(const Node& node) {
  bool takes = false;
  node.forEachOperand([&](const Value& operand) {
    takes |= operand.tensorType() != nullptr && isInexact(operand.tensorType()->dtype);
  });
  return takes;
}

std::optional<DType> shownDefaultDType(const Node& node) {
  const TensorType* type = node.results().empty() ? nullptr : node.results().front()->tensorType();
  const auto namesDType = [](const NamedArgument& named) {
    return named.argument.literal<DType>() != nullptr;
  };
  if (type == nullptr || !isInexact(type->dtype) || takesFloatTensor(node) ||
      std::ranges::any_of(node.arguments(), namesDType) || !node.op().starts_with("aten.") ||
      has(node, Trait::FixedDType)) {
    return std::nullopt;
  }
  switch (type->dtype) {
    case DType::Complex128:
    case DType::Float64: return DType::Float64;
    case DType::Complex32:
    case DType::Float16: return DType::Float16;
    case DType::BFloat16: return DType::BFloat16;
    default: return DType::Float32;
  }
}

bool showsUnusualDefaultDType(const Node& node) {
  return shownDefaultDType(node).value_or(DType::Float32) != DType::Float32;
}

DType exportersDefaultDType(const Graph& graph) {
  std::optional<DType> shown;
  forEachNode(graph, [&](const Node& node) {
    if (!shown) shown = shownDefaultDType(node);
  });
  return shown.value_or(DType::Float32);
}

bool comparesInDefaultDType(const Node& node) {
  return has(node, Trait::Compares) && std::ranges::any_of(node.arguments(), isPythonFloat) &&
         !takesFloatTensor(node);
}

}  // namespace pt2opt
