// Evaluates the sympy functions that sizes are made of. Giving no answer is always safe: the
// expression then stays as it is, and sympy works it out when PyTorch loads the program.

#include <algorithm>
#include <cmath>

#include "ir/symbolic/term.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Number = std::optional<Literal>;

Number power(int64_t base, int64_t exponent) {
  constexpr int64_t kMostFactors = 64;
  if (exponent < 0 || exponent > kMostFactors) return std::nullopt;
  int64_t result = 1;
  for (; exponent > 0; --exponent) {
    if (__builtin_mul_overflow(result, base, &result)) return std::nullopt;
  }
  return result;
}

template <class Kind>
Number onEitherKind(std::string_view function, Kind a, Kind b) {
  if (function == "Max") return std::max(a, b);
  if (function == "Min") return std::min(a, b);
  if (function == "Equality") return a == b;
  if (function == "Unequality") return a != b;
  if (function == "LessThan") return a <= b;
  if (function == "GreaterThan") return a >= b;
  if (function == "StrictLessThan") return a < b;
  if (function == "StrictGreaterThan") return a > b;
  if (isOneOf(function, {"IntTrueDiv", "FloatTrueDiv"}) && b != 0)
    return static_cast<double>(a) / static_cast<double>(b);
  return std::nullopt;
}

Number onIntegers(std::string_view function, int64_t a, int64_t b) {
  int64_t result = 0;
  if (function == "Add" && !__builtin_add_overflow(a, b, &result)) return result;
  if (function == "Mul" && !__builtin_mul_overflow(a, b, &result)) return result;
  if (isOneOf(function, {"Pow", "PowByNatural"})) return power(a, b);
  if (function == "BitwiseFn_bitwise_and") return a & b;
  if (function == "BitwiseFn_bitwise_or") return a | b;
  if (b > 0) {
    const int64_t borrow = a % b < 0 ? 1 : 0;
    if (isOneOf(function, {"FloorDiv", "CleanDiv"})) return (a / b) - borrow;
    if (isOneOf(function, {"Mod", "PythonMod"})) return (a % b) + (borrow * b);
  }
  return onEitherKind(function, a, b);
}

Number binary(std::string_view function, const Literal& a, const Literal& b) {
  if (std::holds_alternative<int64_t>(a) && std::holds_alternative<int64_t>(b))
    return onIntegers(function, std::get<int64_t>(a), std::get<int64_t>(b));
  const double x = toReal(a).value();
  const double y = toReal(b).value();
  if (function == "And") return x != 0 && y != 0;
  if (function == "Or") return x != 0 || y != 0;
  if (function == "Add") return x + y;
  if (function == "Mul") return x * y;
  if (function == "FloatPow") return std::pow(x, y);
  return onEitherKind(function, x, y);
}

Number unary(std::string_view function, const Literal& operand) {
  const double x = toReal(operand).value();
  if (function == "Identity") return operand;
  if (function == "Not") return x == 0;
  if (function == "ToFloat") return x;
  if (function == "OpaqueUnaryFn_sqrt" && x >= 0) return std::sqrt(x);
  constexpr double kLargestExact = 0x1p53;
  if (!(std::abs(x) < kLargestExact)) return std::nullopt;
  if (function == "TruncToInt") return static_cast<int64_t>(x);
  if (isOneOf(function, {"FloorToInt", "floor"})) return static_cast<int64_t>(std::floor(x));
  if (isOneOf(function, {"CeilToInt", "ceiling"})) return static_cast<int64_t>(std::ceil(x));
  return std::nullopt;
}

/// The value of the first case whose condition holds.
Number piecewise(const SymTerm& term, const SymbolValues& values) {
  for (const SymTerm& pair : term.operands) {
    const Number holds = pair.operands.size() == 2 ? evaluate(pair.operands[1], values) : Number();
    if (!holds) break;
    if (toReal(*holds) != 0.0) return evaluate(pair.operands[0], values);
  }
  return std::nullopt;
}

Number evaluateCall(const SymTerm& term, const SymbolValues& values) {
  if (term.calls("Piecewise")) return piecewise(term, values);
  Number result = evaluate(term.operands.front(), values);
  if (result && term.operands.size() == 1) return unary(term.text, *result);
  for (size_t i = 1; result && i < term.operands.size(); ++i) {
    const Number operand = evaluate(term.operands[i], values);
    result = operand ? binary(term.text, *result, *operand) : std::nullopt;
  }
  return result;
}

}  // namespace

std::optional<Literal> evaluate(const SymTerm& term, const SymbolValues& values) {
  using enum SymTerm::Kind;
  switch (term.kind) {
    case Integer: return parseInteger(term.text);
    case Real: return parseReal(term.text);
    case Word:
      return isOneOf(term.text, {"true", "false"}) ? Number(term.text == "true") : std::nullopt;
    case Symbol: {
      const auto found = values.find(term.text);
      const bool isKnown = found != values.end() && toReal(found->second) &&
                           !std::holds_alternative<WideInteger>(found->second);
      return isKnown ? Number(found->second) : std::nullopt;
    }
    case Call: return evaluateCall(term, values);
    default: return std::nullopt;
  }
}

}  // namespace pt2opt
