#include "eval/wide_products.h"

#include <algorithm>

#include "ir/ops/layer.h"
#include "support/text.h"

namespace pt2opt {

std::optional<Datum> multiplyInFloat32(const Node& call, const OperatorSchema& schema,
                                       Backend::Arguments arguments, Backend& backend) {
  // Bounds on the elements of the largest operand. Below them the call is quick either way, and
  // above them a float32 copy takes too much memory.
  constexpr int64_t kLeast = int64_t{1} << 14;
  constexpr int64_t kMost = int64_t{1} << 26;
  const TensorType* type = call.result() != nullptr ? call.result()->tensorType() : nullptr;
  const bool isProduct =
      isLinear(call) || isConvolution(call) ||
      isOneOf(atenName(call), {"bmm", "baddbmm", "scaled_dot_product_attention"});
  if (!isProduct || call.argument("out") != nullptr || type == nullptr ||
      (type->dtype != DType::BFloat16 && type->dtype != DType::Float16)) {
    return std::nullopt;
  }
  std::vector<Datum*> operands;
  int64_t largest = 0;
  for (std::optional<Datum>& argument : arguments) {
    if (!argument || argument->tensor() == nullptr || argument->tensor()->dtype == DType::Bool)
      continue;
    if (argument->tensor()->dtype != type->dtype) return std::nullopt;
    operands.push_back(&*argument);
    largest = std::max(largest, argument->tensor()->geometry.numel());
  }
  if (largest < kLeast || largest > kMost) return std::nullopt;
  for (Datum* operand : operands) *operand = backend.cast(*operand, DType::Float32);
  return backend.cast(backend.call(schema, arguments, {}).at(0), type->dtype);
}

}  // namespace pt2opt
