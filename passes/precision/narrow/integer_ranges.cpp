#include "passes/precision/narrow/integer_ranges.h"

#include <algorithm>
#include <cmath>

#include "run/numbers.h"
#include "run/signature.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using Interval = IntegerRanges::Interval;

Interval spanning(std::initializer_list<double> numbers) {
  return {std::min(numbers), std::max(numbers)};
}

std::optional<Interval> joined(std::optional<Interval> a, std::optional<Interval> b) {
  if (!a || !b) return std::nullopt;
  return spanning({a->least, a->most, b->least, b->most});
}

std::optional<Interval> ofDType(DType dtype) {
  if (dtype == DType::Bool) return {{0, 1}};
  if (numberKind(dtype) != NumberKind::Integer || itemSize(dtype) > 4) return std::nullopt;
  const double count = std::ldexp(1, 8 * static_cast<int>(itemSize(dtype)));
  const double least = nameOf(dtype).starts_with('u') ? 0 : -count / 2;
  return {{least, least + count - 1}};
}

/// Whether each element of its results is one of its first argument's.
bool movesFirstArgument(const Node& call) {
  if (call.op() == "aten.view.dtype") return false;
  return has(call, Trait::Identity, Trait::Permutes, Trait::Regroups, Trait::Reshapes,
             Trait::MayTakeAll, Trait::Splits) ||
         isOneOf(viewName(call), {"select", "unbind", "split_with_sizes", "clone", "contiguous",
                                  "cat", "stack", "repeat", "flip", "roll", "index_select"});
}

bool isArithmetic(const Node& call) {
  return isOneOf(atenName(call), {"add", "sub", "rsub", "mul", "neg", "abs", "maximum", "minimum",
                                  "clamp", "remainder", "floor_divide", "where"});
}

/// The number of rows of the smallest table that a valid call looks the value up in; 0 if none.
int64_t rowsLookedUpBy(const Value& value) {
  int64_t rows = 0;
  for (const Use& use : value.uses()) {
    const Node* user = use.user();
    if (user == nullptr || !has(*user, Trait::LooksUpRows) || user->self() == &value ||
        user->self()->rank() == 0 || user->graph().owner() != nullptr)
      continue;
    if (const SymInt& size = user->self()->sizes().front(); !size.expr)
      rows = rows == 0 ? size.value : std::min(rows, size.value);
  }
  return rows;
}

}  // namespace

IntegerRanges::IntegerRanges(Rewriter& rewriter) : rewriter_(rewriter) {
  const auto isTracked = [&](const Value& value) {
    return value.tensorType() != nullptr && value.tensorType()->dtype == DType::Int64 &&
           !rewriter.analysis().facts(value).isWritten;
  };
  for (const auto& input : rewriter.program().graph().inputs()) {
    if (isTracked(*input)) known_[*input] = ofInput(*input);
  }
  forEachNode(rewriter.program().graph(), [&](const Node& call) {
    for (const auto& result : call.results()) {
      if (isTracked(*result)) known_[*result] = ofResults(call);
    }
  });
}

bool IntegerRanges::fitsInt32(const Value& value) const {
  const Known range = of(value);
  return range && range->least >= INT32_MIN && range->most <= INT32_MAX;
}

bool IntegerRanges::takesInt32(const Node& call) {
  // A number that does not fit is an error beside an int32 tensor, or wraps around.
  const bool hasSmallNumbers =
      std::ranges::all_of(call.arguments(), [](const NamedArgument& named) {
        const Value* value = named.argument.value();
        const double number = ArgumentView(&named.argument).number().value_or(0);
        return std::abs(number) <= INT32_MAX &&
               (value == nullptr || value->tensorType() != nullptr);
      });
  const bool compares = isOneOf(atenName(call), {"eq", "ne", "lt", "le", "gt", "ge"});
  return movesFirstArgument(call) || has(call, Trait::Casts, Trait::LooksUpRows) ||
         isOneOf(atenName(call), {"arange", "full", "zeros", "ones"}) ||
         (hasSmallNumbers && (compares || isArithmetic(call)));
}

IntegerRanges::Known IntegerRanges::ofInput(const Value& input) const {
  if (!input.isStored()) {
    const int64_t rows = rowsLookedUpBy(input);
    return rows > 0 ? Known({0, static_cast<double>(rows - 1)}) : std::nullopt;
  }
  const Tensor& tensor = rewriter_.program().storedFor(input).tensor;
  if (rewriter_.analysis().whyNotFrozen(input) != Reason::None || !tensor.hasValues())
    return std::nullopt;
  const Statistics statistics = Statistics::of(rewriter_.backend(), tensor);
  return statistics.finiteCount > 0 ? Interval{statistics.min, statistics.max} : Interval{0, 0};
}

IntegerRanges::Known IntegerRanges::ofResults(const Node& call) const {
  const std::string_view name = atenName(call);
  if (call.arguments().empty()) return std::nullopt;
  if (movesFirstArgument(call) || has(call, Trait::Casts, Trait::LooksUpRows))
    return of(&call.arguments().front().argument);
  if (isOneOf(name, {"zeros", "ones"})) return {{0, 1}};
  if (name == "full") return of(call.argument("fill_value"));
  if (name == "arange") {
    const Argument* start = call.argument("start");
    return joined(start != nullptr ? of(start) : Interval{0, 0}, of(call.argument("end")));
  }
  return isArithmetic(call) && call.passed("alpha").number().value_or(1) == 1 &&
                 call.passed("alpha").value() == nullptr
             ? ofArithmetic(call)
             : std::nullopt;
}

IntegerRanges::Known IntegerRanges::ofArithmetic(const Node& call) const {
  const std::string_view name = atenName(call);
  const Known a = of(call.argument("self"));
  const Known b = of(call.argument("other"));
  if (name == "clamp") {
    const Known low = call.passed("min").isNone() ? a : of(call.argument("min"));
    const Known high = call.passed("max").isNone() ? a : of(call.argument("max"));
    return joined(low, high);
  }
  if (name == "remainder") return joined(b, Interval{0, 0});
  if (!a) return std::nullopt;
  if (isOneOf(name, {"neg", "abs", "floor_divide"}))
    return spanning({a->least, a->most, -a->least, -a->most});
  if (!b) return std::nullopt;
  if (name == "add") return {{a->least + b->least, a->most + b->most}};
  if (name == "sub") return {{a->least - b->most, a->most - b->least}};
  if (name == "rsub") return {{b->least - a->most, b->most - a->least}};
  if (name != "mul") return joined(a, b);
  return spanning({a->least * b->least, a->least * b->most, a->most * b->least, a->most * b->most});
}

IntegerRanges::Known IntegerRanges::of(const Argument* argument) const {
  if (argument == nullptr) return std::nullopt;
  if (const std::optional<double> number = ArgumentView(argument).number())
    return {{*number, *number}};
  const std::vector<Value*> values = valuesIn(*argument);
  Known all = values.empty() ? std::nullopt : of(*values.front());
  for (const Value* value : values) all = joined(all, of(*value));
  return all;
}

IntegerRanges::Known IntegerRanges::of(const Value& value) const {
  if (const auto* scalar = std::get_if<ScalarType>(&value.type()))
    return scalar->expr ? ofSize(*scalar->expr) : std::nullopt;
  const TensorType* type = value.tensorType();
  if (type == nullptr) return std::nullopt;
  return type->dtype == DType::Int64 ? known_.get(rewriter_.analysis().outermost(value))
                                     : ofDType(type->dtype);
}

IntegerRanges::Known IntegerRanges::ofSize(const SymExpr& expr) const {
  const std::optional<std::string_view> symbol = expr.asSymbol();
  if (!symbol || isDataDependent(*symbol)) return std::nullopt;
  const std::optional<int64_t> most = acceptedRange(rewriter_.program(), *symbol).max;
  return most ? Known({0, static_cast<double>(*most)}) : std::nullopt;
}

}  // namespace pt2opt::passes
