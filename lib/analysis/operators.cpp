#include "analysis/operators.h"

#include <algorithm>

#include "analysis/effects.h"
#include "support/bytes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

bool takesTemplate(const Node& node) {
  return isOneOf(atenName(node), {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros",
                                  "new_ones", "new_full", "new_empty", "new_empty_strided"});
}

std::string_view unqualifiedName(const Node& node) {
  return node.family().substr(node.family().find('.') + 1);
}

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
  return tensors == (takesTemplate(node) ? 1 : 0) && !node.hasSubgraphs();
}

bool isUninitialized(const Node& node) {
  const auto isZero = [](const SymInt& size) { return size.is(0); };
  return contains(node.family(), "empty") && isConstructor(node) &&
         std::ranges::none_of(node.result()->tensorType()->sizes, isZero);
}

bool readsOnlyTypeOfSelf(const Node& node) {
  return takesTemplate(node) || atenName(node) == "_assert_tensor_metadata";
}

bool dependsOnMachine(const Node& node) {
  const std::string_view name = atenName(node);
  return name.starts_with("_convert_weight_to_") || name.starts_with("fbgemm_pack_") ||
         name.starts_with("mkldnn_reorder_") || name.starts_with("_use_") ||
         name.ends_with("_prepack") || name.ends_with("_available") ||
         isOneOf(name, {"_dyn_quant_pack_4bit_weight", "_cslt_compress", "_cslt_sparse_mm_search",
                        "_to_sparse_semi_structured", "_sparse_semi_structured_tile", "to_mkldnn",
                        "_fused_sdp_choice", "cudnn_is_acceptable"});
}

bool givesSparse(const Node& node) {
  return std::ranges::any_of(node.results(), [](const auto& result) {
    return result->tensorType() != nullptr && result->tensorType()->layout != Layout::Strided;
  });
}

bool isQuantize(const Node& node) {
  return unqualifiedName(node).starts_with("quantize") ||
         (node.quantization && !node.quantization->outputs.empty());
}

bool isDequantize(const Node& node) {
  return unqualifiedName(node).starts_with("dequantize") ||
         (node.quantization && !node.quantization->inputs.empty());
}

bool widensBytes(const Node& node) {
  if (!isOneOf(unqualifiedName(node), {"to", "_to_copy", "type_as", "_to_dim_order_copy"}) ||
      node.self() == nullptr || node.result() == nullptr) {
    return false;
  }
  const TensorType* from = node.self()->tensorType();
  const TensorType* to = node.result()->tensorType();
  return from != nullptr && to != nullptr && from->dtype != DType::Bool &&
         itemSize(from->dtype) == 1 && isInexact(to->dtype) && itemSize(to->dtype) > 1;
}

bool ignoresStrides(const Node& node) {
  return isOneOf(atenName(node), {"mm", "addmm", "bmm", "baddbmm", "matmul", "linear", "mv",
                                  "addmv", "embedding", "index_select"});
}

}  // namespace pt2opt
