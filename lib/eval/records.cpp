#include "eval/records.h"

#include <algorithm>

#include "ir/symbols.h"
#include "support/sizes.h"

namespace pt2opt {

DType defaultDTypeFor(const Node& node) {
  const TensorType* type = node.results().empty() ? nullptr : node.results().front()->tensorType();
  const DType recorded = type == nullptr                    ? DType::Float32
                         : type->dtype == DType::Complex128 ? DType::Float64
                                                            : type->dtype;
  bool dependsOnIt =
      recorded == DType::Float64 || recorded == DType::Float16 || recorded == DType::BFloat16;
  if (!dependsOnIt) return DType::Float32;
  node.forEachOperand([&](const Value& operand) {
    dependsOnIt &= operand.tensorType() == nullptr || !isInexact(operand.tensorType()->dtype);
  });
  const auto namesDType = [](const NamedArgument& named) {
    return named.argument.literal<DType>() != nullptr;
  };
  return dependsOnIt && std::ranges::none_of(node.arguments(), namesDType) ? recorded
                                                                           : DType::Float32;
}

void bindSymbols(const Type& type, const Datum& datum, SymbolValues& symbols) {
  const auto bind = [&](const std::shared_ptr<const SymExpr>& expr, int64_t number) {
    if (!expr) return;
    // In a loop, a size that depends on data is another in each round.
    if (const auto symbol = expr->asSymbol(); symbol && isDataDependent(*symbol))
      symbols.erase(std::string(*symbol));
    solve(*expr, number, symbols);
  };
  const auto* scalar = std::get_if<ScalarType>(&type);
  const auto* integer = std::get_if<int64_t>(datum.literal());
  if (scalar != nullptr && integer != nullptr && *integer > -kHuge && *integer < kHuge)
    bind(scalar->expr, *integer);
  const auto* recorded = std::get_if<TensorType>(&type);
  const Tensor* tensor = datum.tensor();
  if (recorded == nullptr || tensor == nullptr ||
      recorded->sizes.size() != tensor->geometry.sizes.size())
    return;
  for (size_t dim = 0; dim < recorded->sizes.size(); ++dim)
    bind(recorded->sizes[dim].expr, tensor->geometry.sizes[dim]);
}

}  // namespace pt2opt
