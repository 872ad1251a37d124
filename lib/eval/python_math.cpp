#include "eval/python_math.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <limits>
#include <span>

#include "support/error.h"

namespace pt2opt {
namespace {

using Operands = std::span<const Literal>;
__extension__ using Wide = __int128;

bool isReal(const Literal& number) { return std::holds_alternative<double>(number); }
bool anyReal(Operands x) { return std::ranges::any_of(x, isReal); }
bool allBool(Operands x) {
  return std::ranges::all_of(
      x, [](const Literal& number) { return std::holds_alternative<bool>(number); });
}

double real(const Literal& number) {
  const std::optional<double> value = toReal(number);
  if (!value) throw inputError("expected a number, found " + toString(number));
  return *value;
}

/// Within this bound, the sum or difference of two integers cannot overflow a Wide.
void checkBound(double integer) {
  if (!(std::abs(integer) < 0x1p126)) throw inputError("an integer does not fit in 126 bits");
}

Wide wide(const Literal& number) {
  if (const auto* integer = std::get_if<int64_t>(&number)) return *integer;
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? 1 : 0;
  const auto* digits = std::get_if<WideInteger>(&number);
  if (digits == nullptr) throw inputError("expected an integer, found " + toString(number));
  checkBound(toReal(number).value());
  const bool isNegative = digits->digits.starts_with('-');
  Wide sum = 0;
  for (const char digit : digits->digits.substr(isNegative ? 1 : 0)) sum = (sum * 10) + digit - '0';
  return isNegative ? -sum : sum;
}

Literal narrow(Wide number) {
  if (number == static_cast<int64_t>(number)) return static_cast<int64_t>(number);
  checkBound(static_cast<double>(number));
  return WideInteger{fmt::format("{}", number)};
}

Literal multiply(Wide a, Wide b) {
  checkBound(static_cast<double>(a) * static_cast<double>(b));
  return narrow(a * b);
}

/// long double holds every int64 exactly, as Python's comparisons need.
std::partial_ordering compare(Operands x) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  if (!anyReal(x)) return wide(x[0]) <=> wide(x[1]);
  const auto exact = [](const Literal& number) {
    return isReal(number) ? static_cast<long double>(real(number))
                          : static_cast<long double>(wide(number));
  };
  return exact(x[0]) <=> exact(x[1]);
}

Literal toInteger(const Literal& number, double (*round)(double)) {
  if (!isReal(number)) return narrow(wide(number));
  const double rounded = round(real(number));
  checkBound(rounded);
  return narrow(static_cast<Wide>(rounded));
}

double divisor(Operands x) {
  if (real(x[1]) == 0) throw inputError("division by zero");
  return real(x[1]);
}

/// The quotient rounds down, so the remainder has the sign of the divisor.
std::pair<Literal, Literal> divMod(Operands x) {
  const double b = divisor(x);
  if (!anyReal(x)) {
    const Wide remainder = ((wide(x[0]) % wide(x[1])) + wide(x[1])) % wide(x[1]);
    return {narrow((wide(x[0]) - remainder) / wide(x[1])), narrow(remainder)};
  }
  const double a = real(x[0]);
  const double truncated = std::fmod(a, b);
  const bool borrows = truncated != 0 && (truncated < 0) != (b < 0);
  const double quotient = std::round((a - truncated) / b) - (borrows ? 1 : 0);
  return {std::copysign(quotient, a / b), std::copysign(borrows ? truncated + b : truncated, b)};
}

Literal power(Operands x) {
  if (real(x[0]) == 0 && real(x[1]) < 0) throw inputError("division by zero");
  if (anyReal(x) || wide(x[1]) < 0) return std::pow(real(x[0]), real(x[1]));
  // Past 126 factors the result is either too large, or the base is one of -1, 0 and 1.
  Literal result = int64_t{1};
  for (Wide left = std::min<Wide>(wide(x[1]), 126 + (wide(x[1]) % 2)); left > 0; --left)
    result = multiply(wide(result), wide(x[0]));
  return result;
}

int shiftCount(const Literal& number) {
  if (wide(number) < 0) throw inputError("negative shift count");
  return static_cast<int>(std::min<Wide>(wide(number), 126));
}

Literal bitwise(Operands x, Wide bits) { return allBool(x) ? Literal(bits != 0) : narrow(bits); }

/// The result of `sym_max` or `sym_min`. Unlike Python's `max`, they give a float if either operand
/// is one.
Literal pick(Operands x, bool second) {
  return anyReal(x) ? Literal(real(x[second ? 1 : 0])) : x[second ? 1 : 0];
}

Literal squareRoot(Operands x) {
  if (real(x[0]) < 0) throw inputError("the square root of a negative number");
  return std::sqrt(real(x[0]));
}

struct Function {
  std::string_view op;
  size_t arity;
  Literal (*call)(Operands);
};

// clang-format off
constexpr auto kFunctions = std::to_array<Function>({
    {"_operator.add", 2, [](Operands x) { return anyReal(x) ? Literal(real(x[0]) + real(x[1])) : narrow(wide(x[0]) + wide(x[1])); }},
    {"_operator.sub", 2, [](Operands x) { return anyReal(x) ? Literal(real(x[0]) - real(x[1])) : narrow(wide(x[0]) - wide(x[1])); }},
    {"_operator.mul", 2, [](Operands x) { return anyReal(x) ? Literal(real(x[0]) * real(x[1])) : multiply(wide(x[0]), wide(x[1])); }},
    {"_operator.neg", 1, [](Operands x) { return anyReal(x) ? Literal(-real(x[0])) : narrow(-wide(x[0])); }},
    {"_operator.pos", 1, [](Operands x) { return anyReal(x) ? x[0] : narrow(wide(x[0])); }},
    {"_operator.truediv", 2, [](Operands x) { return Literal(real(x[0]) / divisor(x)); }},
    {"_operator.floordiv", 2, [](Operands x) { return divMod(x).first; }},
    {"_operator.mod", 2, [](Operands x) { return divMod(x).second; }},
    {"_operator.pow", 2, power},
    {"_operator.eq", 2, [](Operands x) { return Literal(std::is_eq(compare(x))); }},
    {"_operator.ne", 2, [](Operands x) { return Literal(std::is_neq(compare(x))); }},
    {"_operator.lt", 2, [](Operands x) { return Literal(std::is_lt(compare(x))); }},
    {"_operator.le", 2, [](Operands x) { return Literal(std::is_lteq(compare(x))); }},
    {"_operator.gt", 2, [](Operands x) { return Literal(std::is_gt(compare(x))); }},
    {"_operator.ge", 2, [](Operands x) { return Literal(std::is_gteq(compare(x))); }},
    {"_operator.and_", 2, [](Operands x) { return bitwise(x, wide(x[0]) & wide(x[1])); }},
    {"_operator.or_", 2, [](Operands x) { return bitwise(x, wide(x[0]) | wide(x[1])); }},
    {"_operator.xor", 2, [](Operands x) { return bitwise(x, wide(x[0]) ^ wide(x[1])); }},
    {"_operator.lshift", 2, [](Operands x) { return multiply(wide(x[0]), Wide{1} << shiftCount(x[1])); }},
    {"_operator.rshift", 2, [](Operands x) { return narrow(wide(x[0]) >> shiftCount(x[1])); }},
    {"math.trunc", 1, [](Operands x) { return toInteger(x[0], std::trunc); }},
    {"math.floor", 1, [](Operands x) { return toInteger(x[0], std::floor); }},
    {"math.ceil", 1, [](Operands x) { return toInteger(x[0], std::ceil); }},
    {"torch.sym_int", 1, [](Operands x) { return toInteger(x[0], std::trunc); }},
    {"torch.sym_float", 1, [](Operands x) { return Literal(real(x[0])); }},
    {"torch.sym_not", 1, [](Operands x) { return Literal(real(x[0]) == 0); }},
    {"torch.sym_ite", 3, [](Operands x) { return real(x[0]) != 0 ? x[1] : x[2]; }},
    {"torch.sym_max", 2, [](Operands x) { return pick(x, std::is_lt(compare(x))); }},
    {"torch.sym_min", 2, [](Operands x) { return pick(x, std::is_gt(compare(x))); }},
    {"torch.sym_sqrt", 1, squareRoot},
    {"torch._sym_sqrt", 1, squareRoot},
});
// clang-format on

}  // namespace

bool isPythonMath(std::string_view op) {
  return std::ranges::find(kFunctions, op, &Function::op) != kFunctions.end();
}

Literal callPythonMath(std::string_view op, const std::vector<Literal>& operands) {
  const auto* function = std::ranges::find(kFunctions, op, &Function::op);
  if (function == kFunctions.end() || function->arity != operands.size())
    throw inputError("wrong number of arguments");
  return function->call(operands);
}

}  // namespace pt2opt
