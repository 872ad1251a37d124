#include "analysis/operators.h"

#include <algorithm>

#include "support/bytes.h"

namespace pt2opt {
namespace {

void appendKey(std::string& key, const Argument& argument,
               FunctionRef<uint32_t(const Value&)> numberOf) {
  if (const Value* value = argument.value()) {
    key.append("%").append(bytesOf(numberOf(*value)));
  } else if (const auto* list = argument.as<List>()) {
    key += '[';
    for (const Argument& item : list->items) appendKey(key, item, numberOf);
    key += ']';
  } else if (const auto* integer = argument.literal<int64_t>()) {
    key.append("#").append(bytesOf(*integer));
  } else if (const auto* wrapped = argument.as<OpaqueArgument>()) {
    key.append(wrapped->body);
  } else {
    key.append(toString(std::get<Literal>(argument.content))).append(",");
  }
}

}  // namespace

std::string callKey(const Node& node, FunctionRef<uint32_t(const Value&)> numberOf) {
  std::string key = node.target();
  for (const NamedArgument& named : node.arguments()) {
    key.append(named.name).append("=");
    appendKey(key, named.argument, numberOf);
  }
  return key;
}

bool isConstructor(const Node& node) {
  if (!node.callsOperator() || node.result() == nullptr || node.result()->tensorType() == nullptr)
    return false;
  int tensors = 0;
  node.forEachOperand(
      [&](const Value& operand) { tensors += operand.tensorType() != nullptr ? 1 : 0; });
  return tensors == (has(node, Trait::TakesTemplate) ? 1 : 0) && !node.hasSubgraphs();
}

bool isUninitialized(const Node& node) {
  const auto isZero = [](const SymInt& size) { return size.is(0); };
  return has(node, Trait::LeavesUninitialized) && isConstructor(node) &&
         std::ranges::none_of(node.result()->tensorType()->sizes, isZero);
}

bool givesSparse(const Node& node) {
  return std::ranges::any_of(node.results(), [](const auto& result) {
    return result->tensorType() != nullptr && result->tensorType()->layout != Layout::Strided;
  });
}

bool readsOnlySizes(const Node& node) {
  return node.op() == "aten.sym_size.int" ||
         (has(node, Trait::ChecksType) && node.passed("stride").isNone());
}

bool isQuantize(const Node& node) {
  return has(node, Trait::Quantizes) ||
         (node.quantization() && !node.quantization()->outputs.empty());
}

/// PyTorch ignores the metadata that it does not know.
constexpr std::string_view kWidensWeight = "pt2opt_widens_weight";

bool isDequantize(const Node& node) {
  return has(node, Trait::Dequantizes) ||
         (node.quantization() && !node.quantization()->inputs.empty()) ||
         (has(node, Trait::Casts) && !node.metadata().get(kWidensWeight).empty());
}

void markAsDequantize(Metadata& cast) { cast.set(kWidensWeight, "true"); }

bool widensBytes(const Node& node) {
  if (!has(node, Trait::Casts) || node.self() == nullptr || node.result() == nullptr) {
    return false;
  }
  const TensorType* from = node.self()->tensorType();
  const TensorType* to = node.result()->tensorType();
  return from != nullptr && to != nullptr && from->dtype != DType::Bool &&
         itemSize(from->dtype) == 1 && isInexact(to->dtype) && itemSize(to->dtype) > 1;
}

}  // namespace pt2opt
