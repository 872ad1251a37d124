#include "analysis/sizes.h"

#include <algorithm>

#include "eval/default_dtype.h"
#include "eval/python_math.h"
#include "infer/derive.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The size of dimension `dim` of the call's first argument; null if there is none such.
const SymInt* sizeAlong(const Node& node, int64_t dim) {
  const TensorType* type = node.self() != nullptr ? node.self()->tensorType() : nullptr;
  const int64_t rank = type != nullptr ? std::ssize(type->sizes) : 0;
  return dim >= -rank && dim < rank ? &type->sizes[dim < 0 ? dim + rank : dim] : nullptr;
}

/// The call's argument `dim`: 0 if it is left out, and out of any range if it is not a literal
/// integer.
int64_t dimOf(const Node& node) {
  const Argument* given = node.argument("dim");
  if (given == nullptr) return 0;
  return given->literal<int64_t>() != nullptr ? *given->literal<int64_t>() : INT64_MAX;
}

bool isStaticAlong(const Node& node, int64_t dim) {
  return sizeAlong(node, dim) != nullptr && !sizeAlong(node, dim)->expr;
}

bool squeezeHolds(const Node& node) {
  const Argument* given = node.argument("dim");
  if (given == nullptr) return node.self() != nullptr && !isDynamic(*node.self());
  return std::ranges::all_of(given->integers().value_or(Dims{dimOf(node)}),
                             [&](int64_t dim) { return isStaticAlong(node, dim); });
}

/// A slice clamps its bounds, and export takes for granted that it will not have to.
bool sliceHolds(const Node& node) {
  const auto isAtOrAbsent = [&](std::string_view bound, int64_t edge) {
    return node.passed(bound).isNone() || node.passed(bound).is(edge);
  };
  const SymInt* whole = sizeAlong(node, dimOf(node));
  if (whole == nullptr || node.passed("start").value() != nullptr ||
      node.passed("step").value() != nullptr)
    return false;
  if (node.passed("end").value() == nullptr)
    return !whole->expr || (isAtOrAbsent("start", 0) && isAtOrAbsent("end", INT64_MAX));
  // `table[:length]`, where the table is no shorter than the length even if that is 1.
  const auto* end = std::get_if<ScalarType>(&node.passed("end").value()->type());
  if (end == nullptr || !end->expr || !isAtOrAbsent("start", 0)) return false;
  const bool isInputSize = end->expr->asSymbol() && !isDataDependent(*end->expr->asSymbol());
  return whole->expr ? whole->expr->isSameAs(*end->expr) : isInputSize && whole->value >= 2;
}

/// holdsAtSmallSizes() for the common operators, without running a kernel.
bool holdsByRule(const Node& node, const Effects& effects) {
  const std::string_view name = viewName(node);
  if (name == "squeeze" || name == "squeeze_") return squeezeHolds(node);
  if (name == "slice") return sliceHolds(node);
  if (has(node, Trait::Splits)) return isStaticAlong(node, dimOf(node));
  return effects.isPointwise || has(node, Trait::OneFormula);
}

/// holdsAtSmallSizes() for Python's arithmetic. sympy takes sizes to be at least 2, so it records
/// `max(size, 1)` as `size`. And a difference may come out as -1, which as a size means "infer it".
bool arithmeticHolds(const Node& node) {
  bool hasInputSize = false;
  node.forEachOperand([&](const Value& operand) {
    forEachExpr(operand.type(), [&](const SymExpr& expr) {
      hasInputSize |= !std::ranges::all_of(expr.symbols(), isDataDependent);
    });
  });
  const auto isPositive = [](const NamedArgument& named) {
    return named.argument.literal<int64_t>() != nullptr && *named.argument.literal<int64_t>() > 0;
  };
  const auto isPositiveOrValue = [&](const NamedArgument& named) {
    return isPositive(named) || named.argument.value() != nullptr;
  };
  if (!hasInputSize) return true;
  if (isOneOf(node.op(), {"_operator.add", "_operator.mul"}))
    return std::ranges::all_of(node.arguments(), isPositiveOrValue);
  return isOneOf(node.op(), {"_operator.floordiv", "_operator.mod"}) &&
         isPositive(node.arguments().back());
}

/// The trust that follows from the sizes that a call such as `view` is given, however little its
/// tensor operand is trusted.
Trust trustInAskedSizes(const Node& node, const Analysis& analysis) {
  const Argument* asked = node.argument(has(node, Trait::Reshapes) ? "shape" : "size");
  if (asked == nullptr || asked->as<List>() == nullptr || !has(node, Trait::TakesSizes))
    return Trust::Nothing;
  const auto isSure = [&](const Argument& size) {
    return size.value() != nullptr
               ? analysis.trustIn(*size.value()) >= Trust::Sizes
               : size.literal<int64_t>() != nullptr && *size.literal<int64_t>() >= 0;
  };
  return std::ranges::all_of(asked->as<List>()->items, isSure) ? Trust::Sizes : Trust::Rank;
}

/// Whether the call has float operands of different dtypes, or integer operands of different
/// dtypes. The result's dtype then depends on their ranks, since a 0-dim tensor yields to one with
/// dimensions.
bool mixesDTypes(const Node& node) {
  bool mixes = false;
  std::optional<DType> inexact;
  std::optional<DType> integer;
  node.forEachOperand([&](const Value& operand) {
    const TensorType* type = operand.tensorType();
    if (type == nullptr || type->dtype == DType::Bool) return;
    std::optional<DType>& earlier = isInexact(type->dtype) ? inexact : integer;
    mixes |= std::exchange(earlier, type->dtype).value_or(type->dtype) != type->dtype;
  });
  return mixes;
}

}  // namespace

bool isDynamic(const Value& value) {
  if (const TensorType* type = value.tensorType())
    return std::ranges::any_of(type->sizes,
                               [](const SymInt& size) { return size.expr != nullptr; });
  const auto* scalar = std::get_if<ScalarType>(&value.type());
  return scalar != nullptr && scalar->expr;
}

bool holdsAtSmallSizes(const Node& node, const Analysis& analysis) {
  const Effects& effects = analysis.effects(node);
  if (effects.isUnknown) return false;
  if (isPythonMath(node.op())) return arithmeticHolds(node);
  return holdsByRule(node, effects) || analysis.deriver().holdsAtSmallSizes(node);
}

Trust trustInSizes(const Node& node, const Analysis& analysis) {
  // Such a call gives another dtype than was recorded, if the loader's default is float32.
  if (showsUnusualDefaultDType(node)) return Trust::Nothing;
  Trust least = Trust::Sizes;
  bool hasDynamic = false;
  node.forEachOperand([&](const Value& operand) {
    least = std::min(least, analysis.trustIn(operand));
    hasDynamic |= isDynamic(operand);
  });
  if (least == Trust::Sizes && !hasDynamic) return least;
  // A number has no dtype or rank to get wrong.
  const bool isNumber = node.result() != nullptr && node.result()->tensorType() == nullptr;
  if (!isNumber && (least == Trust::Nothing || (least == Trust::DType && mixesDTypes(node))))
    return Trust::Nothing;
  if (least == Trust::Sizes && holdsAtSmallSizes(node, analysis)) return least;
  if (isNumber) return Trust::Rank;
  // The sizes are in doubt, but the rank may not be. Only a rule can tell, since a probe starts
  // from the recorded sizes of the operands.
  const Effects& effects = analysis.effects(node);
  const bool isSure = !effects.isUnknown && !has(node, Trait::RankFromSizes) &&
                      (!atenName(node).empty() || holdsByRule(node, effects));
  return std::max(std::min(least, isSure ? Trust::Rank : Trust::DType),
                  trustInAskedSizes(node, analysis));
}

}  // namespace pt2opt
