#include "target/lowering.h"

#include <algorithm>

#include "analysis/operators.h"
#include "ir/ops/layer.h"
#include "support/text.h"

namespace pt2opt {
namespace {

bool isImage(const Value& value) { return value.rank() == 4; }

/// Whether XNNPACK computes the call on channels-last images.
bool needsChannelsLast(const Node& call) {
  const std::string_view name = atenName(call);
  return isConvolution(call) || has(call, Trait::BatchNorm) || contains(name, "pool2d") ||
         contains(name, "prelu") || name.starts_with("upsample") || name == "mean";
}

/// Whether the call may get a channels-last image, a layout that XNNPACK keeps for as long as it
/// can. A long way back without an answer counts as a yes, so that this takes constant time.
bool mayRunChannelsLast(const Node& call) {
  constexpr size_t kMostCalls = 64;
  std::vector<const Node*> calls = {&call};
  for (size_t i = 0; i < calls.size() && calls.size() <= kMostCalls; ++i) {
    if (needsChannelsLast(*calls[i])) return true;
    calls[i]->forEachOperand([&](const Value& operand) {
      if (calls.size() <= kMostCalls && isImage(operand) && operand.producer() != nullptr &&
          std::ranges::find(calls, operand.producer()) == calls.end())
        calls.push_back(operand.producer());
    });
  }
  return calls.size() > kMostCalls;
}

/// Whether the value is a dequantized tensor, or the transpose or the batch view of one.
bool isDequantized(const Value& value) {
  const Node* call = value.producer();
  if (call != nullptr && has(*call, Trait::Permutes, Trait::Regroups) && call->self() != nullptr)
    call = call->self()->producer();
  return call != nullptr && isDequantize(*call);
}

}  // namespace

bool convertsForReader(const Node& call, const Value& operand) {
  if (operand.tensorType() == nullptr || isExit(call) || call.hasSubgraphs()) return false;
  // The scales and zero points of these calls are only read.
  if (isQuantize(call) || isDequantize(call)) return &operand == call.self();
  const std::optional<Layer> layer = Layer::of(call);
  if (layer && isConvolution(call) && &operand == layer->weight()) return true;
  if (contains(atenName(call), "prelu") && &operand == call.passed("weight").value()) return true;
  // A float bias is quantized while lowering, with the scales of the layer's other operands.
  bool isInQuantizedLayer = false;
  if (layer && (layer->takesBias() || isMatrixProduct(call)))
    call.forEachOperand([&](const Value& other) { isInQuantizedLayer |= isDequantized(other); });
  return isInQuantizedLayer || (isImage(operand) && mayRunChannelsLast(call));
}

bool hasConvertingReader(const Value& value) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    return use.user() != nullptr && convertsForReader(*use.user(), value);
  });
}

bool staysChannelsLast(const Geometry& geometry) {
  if (geometry.looksChannelsLast()) return true;
  if (geometry.sizes.size() != 4 || geometry.isContiguous()) return false;
  Geometry permuted = geometry;
  for (Dims* dims : {&permuted.sizes, &permuted.strides})
    std::rotate(dims->begin() + 1, dims->begin() + 2, dims->end());
  return permuted.isContiguous();
}

bool convertsToChannelsLast(const Node& call) {
  const ArgumentView format = call.passed("memory_format");
  return format.is(MemoryFormat::ChannelsLast) || format.is(MemoryFormat::ChannelsLast3d);
}

bool inheritsDimOrder(const Node& call) {
  // Attention is lowered to a scaling of its queries and keys, among other calls.
  if (contains(atenName(call), "scaled_dot_product")) return true;
  // A cast is lowered to an operator that takes any order.
  if (has(call, Trait::IgnoresStrides, Trait::AlwaysRowMajor, Trait::Casts, Trait::Converts))
    return false;
  return std::ranges::any_of(call.results(), [](const auto& result) {
    const TensorType* type = result->tensorType();
    const std::optional<Geometry> geometry =
        type != nullptr ? type->exampleGeometry() : std::nullopt;
    return geometry && hasOtherDimOrder(*geometry);
  });
}

bool hasOtherDimOrder(const Geometry& geometry) {
  int64_t outer = INT64_MAX;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    if (geometry.sizes[dim] < 2 || geometry.strides[dim] == 0) continue;
    if (std::exchange(outer, geometry.strides[dim]) < geometry.strides[dim]) return true;
  }
  return false;
}

bool losesOffset(const Tensor& tensor) {
  return tensor.geometry.offset != 0 && tensor.geometry.numel() != 0 &&
         tensor.geometry.isContiguous();
}

}  // namespace pt2opt
