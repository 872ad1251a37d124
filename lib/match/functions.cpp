#include "match/functions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ir/ops/moves.h"
#include "match/operators.h"

namespace pt2opt::match {
namespace {

using Answer = std::optional<Bound>;
using Operands = const Bound::List&;

/// The recorded type of a tensor, if it can be trusted as far as `needed`; else null.
const TensorType* typeOf(const Bound& bound, Trust needed, const Surroundings& around) {
  const Value* tensor = bound.tensor();
  return tensor != nullptr && around.analysis.trustIn(*tensor) >= needed ? tensor->tensorType()
                                                                         : nullptr;
}

Answer dtypeOf(Operands x, Surroundings& around) {
  const TensorType* type = typeOf(x[0], Trust::DType, around);
  return type != nullptr ? Answer(Bound{Literal(type->dtype)}) : std::nullopt;
}

Answer deviceOf(Operands x, Surroundings& around) {
  const TensorType* type = typeOf(x[0], Trust::Nothing, around);
  return type != nullptr ? Answer(Bound{Literal(type->device)}) : std::nullopt;
}

Answer rankOf(Operands x, Surroundings& around) {
  const TensorType* type = typeOf(x[0], Trust::Rank, around);
  return type != nullptr ? Answer(Bound{Literal(int64_t{std::ssize(type->sizes)})}) : std::nullopt;
}

Answer sizesOf(Operands x, Surroundings& around) {
  const TensorType* type = typeOf(x[0], Trust::Sizes, around);
  if (type == nullptr) return std::nullopt;
  Bound::List sizes;
  for (const SymInt& size : type->sizes) {
    sizes.push_back(size.expr ? Bound{Bound::DynamicSize{x[0].tensor(), std::ssize(sizes)}}
                              : Bound{Literal(size.value)});
  }
  return Bound{std::move(sizes)};
}

Answer strideOf(Operands x, Surroundings& around) {
  const TensorType* type = typeOf(x[0], Trust::Rank, around);
  const int64_t* dim = x[1].integer();
  const int64_t rank = type != nullptr ? std::ssize(type->strides) : 0;
  if (dim == nullptr || *dim < -rank || *dim >= rank) return std::nullopt;
  const SymInt& stride = type->strides[*dim < 0 ? *dim + rank : *dim];
  return stride.expr ? std::nullopt : Answer(Bound{Literal(stride.value)});
}

Answer orderOf(Operands x, Surroundings& around) {
  const bool isResult =
      typeOf(x[0], Trust::Rank, around) != nullptr && x[0].tensor()->producer() != nullptr;
  const std::optional<Dims> order =
      isResult ? permutationOf(*x[0].tensor()->producer()) : std::nullopt;
  return order ? Answer(Bound::of(*order)) : std::nullopt;
}

Answer isTensor(Operands x, Surroundings& /*around*/) { return boundOf(x[0].tensor() != nullptr); }

Answer isNumber(Operands x, Surroundings& /*around*/) { return boundOf(x[0].number().has_value()); }

Answer isConstant(Operands x, Surroundings& around) {
  if (const Bound::List* items = x[0].list()) {
    return boundOf(std::ranges::all_of(
        *items, [&](const Bound& item) { return truthOf(isConstant({item}, around)) == true; }));
  }
  return boundOf(
      x[0].literal() != nullptr ||
      (x[0].value() != nullptr && around.constants.whyNotConstant(*x[0].value()) == Reason::None));
}

Answer valueOf(Operands x, Surroundings& around) {
  if (x[0].number()) return x[0];
  const Value* tensor = x[0].tensor();
  const auto number = tensor != nullptr ? around.constants.onlyNumberIn(*tensor) : std::nullopt;
  // From here on, a double cannot hold every integer exactly.
  constexpr double kLargestWhole = 0x1p53;
  const bool isWhole = number && !isInexact(tensor->tensorType()->dtype);
  if (!number || (isWhole && std::abs(*number) >= kLargestWhole)) return std::nullopt;
  around.match.assumptions.push_back({tensor, *number, *number});
  return Bound{isWhole ? Literal(static_cast<int64_t>(*number)) : Literal(*number)};
}

Answer leastOf(Operands x, Surroundings& around) {
  if (x[0].number()) return x[0];
  if (x[0].tensor() == nullptr) return std::nullopt;
  const double least = around.constants.lowerBoundOf(*x[0].tensor());
  around.match.assumptions.push_back({x[0].tensor(), least, INFINITY});
  return Bound{Literal(least)};
}

Answer leastAbove(Operands x, Surroundings& around) {
  if (x[0].tensor() == nullptr || !x[1].number() || std::isnan(*x[1].number())) return std::nullopt;
  around.match.assumptions.push_back({x[0].tensor(), -INFINITY, INFINITY});
  return Bound{Literal(around.constants.lowerBoundOf(*x[0].tensor(), x[1].number()))};
}

Answer isPrivate(Operands x, Surroundings& around) {
  const auto isInside = [&](const Use& use) {
    return use.user() != nullptr &&
           (has(*use.user(), Trait::ChecksType) || around.match.contains(*use.user()));
  };
  return boundOf(x[0].value() == nullptr || std::ranges::all_of(x[0].value()->uses(), isInside));
}

Answer isNear(Operands x, Surroundings& /*around*/) {
  constexpr double kRelativeGap = 1e-5;
  if (!x[0].number() || !x[1].number()) return std::nullopt;
  return boundOf(std::abs(*x[0].number() - *x[1].number()) <=
                 kRelativeGap * std::abs(*x[1].number()));
}

Answer rangeOf(Operands x, Surroundings& /*around*/) {
  const int64_t* count = x[0].integer();
  if (count == nullptr || std::cmp_greater(*count, limits::kTensorRank)) return std::nullopt;
  Dims numbers(std::max<int64_t>(*count, 0));
  std::iota(numbers.begin(), numbers.end(), 0);
  return Bound::of(numbers);
}

struct Function {
  std::string_view name;
  size_t arity;
  Answer (*apply)(Operands, Surroundings&);
};

constexpr auto kFunctions = std::to_array<Function>({
    {"dtype", 1, dtypeOf},
    {"device", 1, deviceOf},
    {"rank", 1, rankOf},
    {"sizes", 1, sizesOf},
    {"stride", 2, strideOf},
    {"order", 1, orderOf},
    {"tensor", 1, isTensor},
    {"number", 1, isNumber},
    {"constant", 1, isConstant},
    {"value", 1, valueOf},
    {"least", 1, leastOf},
    {"least_above", 2, leastAbove},
    {"private", 1, isPrivate},
    {"near", 2, isNear},
    {"range", 1, rangeOf},
});

/// In three-valued logic: `unknown or True` is true, and `unknown and False` is false.
Answer evaluateAndOr(const Expression& call, std::span<const std::optional<Bound>> names,
                     Surroundings& around) {
  const bool decisive = call.function == "or";
  std::optional<bool> truth = !decisive;
  for (const Expression& operand : call.operands) {
    const std::optional<bool> one = truthOf(evaluate(operand, names, around));
    if (one == decisive) return boundOf(decisive);
    if (!one) truth.reset();
  }
  return boundOf(truth);
}

size_t countItems(const Bound& bound) {
  size_t count = 1;
  if (const Bound::List* items = bound.list()) {
    for (const Bound& item : *items) count += countItems(item);
  }
  return count;
}

}  // namespace

std::optional<Bound> evaluate(const Expression& expression,
                              std::span<const std::optional<Bound>> names, Surroundings& around) {
  using enum Expression::Kind;
  if (expression.kind == Literal) return Bound{expression.literal};
  if (expression.kind == Name) return names[expression.slot];
  if (expression.function == "and" || expression.function == "or")
    return evaluateAndOr(expression, names, around);
  Bound::List operands;
  for (const Expression& operand : expression.operands) {
    Answer answer = evaluate(operand, names, around);
    if (!answer) return std::nullopt;
    operands.push_back(std::move(*answer));
  }
  const auto* function = std::ranges::find(kFunctions, expression.function, &Function::name);
  if (function != kFunctions.end()) return function->apply(operands, around);
  Answer answer = expression.kind == List
                      ? Bound{std::move(operands)}
                      : applyOperator(expression.function, operands, around.analysis);
  // Without a limit, each `let` could double the length of a list.
  return answer && countItems(*answer) <= limits::kRuleParts ? answer : std::nullopt;
}

std::optional<size_t> arityOf(std::string_view function) {
  const auto* found = std::ranges::find(kFunctions, function, &Function::name);
  return found != kFunctions.end() ? std::optional(found->arity) : std::nullopt;
}

std::vector<std::string> functionNames() {
  std::vector<std::string> names;
  for (const Function& function : kFunctions) names.emplace_back(function.name);
  return names;
}

}  // namespace pt2opt::match
