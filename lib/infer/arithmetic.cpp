#include "infer/arithmetic.h"

#include <algorithm>
#include <array>

#include "eval/python_math.h"
#include "ir/symbolic/algebra.h"

namespace pt2opt {
namespace {

/// The sympy function for each kind of operands; empty where there is none to rely on.
struct Function {
  std::string_view op;
  std::string_view onInts;
  std::string_view onFloats;
  std::string_view onBools = {};
};

constexpr auto kFunctions = std::to_array<Function>({
    {"_operator.add", "Add", "Add"},
    {"_operator.sub", "Add", "Add"},
    {"_operator.mul", "Mul", "Mul"},
    {"_operator.neg", "Mul", "Mul"},
    {"_operator.truediv", "IntTrueDiv", "FloatTrueDiv"},
    {"_operator.floordiv", "FloorDiv", ""},
    {"_operator.mod", "PythonMod", ""},
    {"_operator.pow", "PowByNatural", "FloatPow"},
    {"_operator.eq", "Equality", "Equality"},
    {"_operator.ne", "Unequality", "Unequality"},
    {"_operator.lt", "StrictLessThan", "StrictLessThan"},
    {"_operator.le", "LessThan", "LessThan"},
    {"_operator.gt", "StrictGreaterThan", "StrictGreaterThan"},
    {"_operator.ge", "GreaterThan", "GreaterThan"},
    {"_operator.and_", "", "", "And"},
    {"_operator.or_", "", "", "Or"},
    {"torch.sym_not", "", "", "Not"},
    {"torch.sym_max", "Max", "Max"},
    {"torch.sym_min", "Min", "Min"},
    {"torch.sym_float", "ToFloat", ""},
    {"torch.sym_int", "", "TruncToInt"},
    {"math.trunc", "", "TruncToInt"},
    {"math.floor", "", "FloorToInt"},
    {"math.ceil", "", "CeilToInt"},
});

std::optional<ScalarType> scalarOf(const Argument& argument) {
  const Value* value = argument.value();
  if (const auto* scalar = value != nullptr ? std::get_if<ScalarType>(&value->type()) : nullptr)
    return *scalar;
  const Literal* literal =
      value != nullptr ? std::get_if<Literal>(&value->type()) : argument.as<Literal>();
  if (literal == nullptr || !toReal(*literal)) return std::nullopt;
  return ScalarType{scalarKindOf(*literal), nullptr, *literal};
}

/// The number's value at export, or else a made-up value of its kind.
Literal exampleOf(const ScalarType& scalar) {
  const Literal& known = scalar.expr ? scalar.expr->hint : scalar.value;
  return toReal(known)
             ? known
             : std::array<Literal, 3>{int64_t{2}, 2.0, true}.at(static_cast<size_t>(scalar.kind));
}

/// The call as a sympy expression of its operands; nothing if kFunctions has none for them.
std::optional<SymTerm> termFor(const Node& call, const std::vector<ScalarType>& operands) {
  const auto* function = std::ranges::find(kFunctions, call.op(), &Function::op);
  if (function == kFunctions.end()) return std::nullopt;
  const auto count = [&](ScalarType::Kind kind) {
    return std::ranges::count(operands, kind, &ScalarType::kind);
  };
  if (count(ScalarType::Kind::Bool) != 0 && count(ScalarType::Kind::Bool) != std::ssize(operands))
    return std::nullopt;
  const bool isReal = count(ScalarType::Kind::Float) != 0;
  const std::string_view name = isReal                              ? function->onFloats
                                : count(ScalarType::Kind::Int) != 0 ? function->onInts
                                                                    : function->onBools;
  if (name.empty()) return std::nullopt;

  SymTerm term{SymTerm::Kind::Call, std::string(name)};
  for (const ScalarType& operand : operands) {
    SymTerm own = operand.expr
                      ? operand.expr->parsed().root
                      : SymTerm::of(isReal ? Literal(*toReal(operand.value)) : operand.value);
    if (isReal && operand.expr && operand.kind == ScalarType::Kind::Int)
      own = {SymTerm::Kind::Call, "ToFloat", {std::move(own)}};
    term.operands.push_back(std::move(own));
  }
  const SymTerm minusOne = SymTerm::of(int64_t{-1});
  if (call.op() == "_operator.neg") term.operands.insert(term.operands.begin(), minusOne);
  if (SymTerm& last = term.operands.back(); call.op() == "_operator.sub") {
    last = {SymTerm::Kind::Call, "Mul", {minusOne, last}};
    if (const std::optional<Literal> known = evaluate(last, {})) last = SymTerm::of(*known);
  }
  return term;
}

}  // namespace

Derivation deriveArithmetic(const Node& call) {
  std::vector<ScalarType> operands;
  std::vector<Literal> examples;
  const SymExpr* symbolic = nullptr;
  bool hasHints = true;
  for (const NamedArgument& named : call.arguments()) {
    const std::optional<ScalarType> operand = scalarOf(named.argument);
    if (!operand) return {Verdict::Refused, "it takes only numbers"};
    if (operand->expr) symbolic = operand->expr.get();
    hasHints = hasHints && (!operand->expr || toReal(operand->expr->hint));
    operands.push_back(*operand);
    examples.push_back(exampleOf(*operand));
  }
  Literal example;
  try {
    example = callPythonMath(call.op(), examples);
  } catch (const Error& error) {
    return {hasHints ? Verdict::Refused : Verdict::Unknown, error.what()};
  }
  ScalarType result{scalarKindOf(example), nullptr, example};
  if (symbolic != nullptr) {
    const std::optional<SymTerm> term = termFor(call, operands);
    if (!term) return Derivation::unknown("pt2opt has no symbolic form of it");
    result = {result.kind,
              std::make_shared<SymExpr>(SymExpr{spell(*term, symbolic->parsed().spelling),
                                                hasHints ? example : Literal()})};
  }
  return {.returns = {Return()}, .types = {result}};
}

}  // namespace pt2opt
