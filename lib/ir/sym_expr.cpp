#include "ir/sym_expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/limits.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr std::string_view kSymbolOpening = "Symbol('";

/// `Function(operands...)`, or a bare word or number.
struct Term {
  std::string_view head;
  std::vector<Term> operands;

  std::string_view leaf() const { return operands.empty() ? "" : operands.front().head; }
  std::string_view symbol() const {
    return leaf().size() < 2 ? "" : leaf().substr(1, leaf().size() - 2);
  }
};

/// Takes one term off the front of `text`. Malformed text gives terms that evaluate to nothing.
Term takeTerm(std::string_view& text, int depth = 0) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  Term term{text.substr(0, text.find_first_of("(),")), {}};
  text.remove_prefix(term.head.size());
  if (depth > limits::kNesting) text = {};
  if (!text.starts_with('(')) return term;
  do {
    text.remove_prefix(1);
    term.operands.push_back(takeTerm(text, depth + 1));
  } while (text.starts_with(','));
  if (text.starts_with(')')) text.remove_prefix(1);
  return term;
}

std::optional<int64_t> combine(std::string_view function, int64_t a, int64_t b) {
  int64_t result = 0;
  if (function == "Add" && !__builtin_add_overflow(a, b, &result)) return result;
  if (function == "Mul" && !__builtin_mul_overflow(a, b, &result)) return result;
  if (function == "Max") return std::max(a, b);
  if (function == "Min") return std::min(a, b);
  if (b <= 0) return std::nullopt;
  const int64_t borrow = a % b < 0 ? 1 : 0;
  if (isOneOf(function, {"FloorDiv", "CleanDiv"})) return (a / b) - borrow;
  if (isOneOf(function, {"Mod", "PythonMod"})) return (a % b) + (borrow * b);
  if (isOneOf(function, {"Pow", "PowByNatural"}) && b < 64) {
    return b == 1 ? a : combine("Mul", a, combine(function, a, b - 1).value_or(INT64_MAX));
  }
  return std::nullopt;
}

std::optional<int64_t> evaluateTerm(const Term& term, const SymbolValues& values) {
  if (term.head == "Integer") return parseInteger(term.leaf());
  if (term.head == "Symbol") {
    const auto found = values.find(term.symbol());
    const auto* integer = found == values.end() ? nullptr : std::get_if<int64_t>(&found->second);
    return integer != nullptr ? std::optional(*integer) : std::nullopt;
  }
  if (term.operands.size() < 2) return std::nullopt;
  std::optional<int64_t> result = evaluateTerm(term.operands[0], values);
  for (size_t i = 1; result && i < term.operands.size(); ++i) {
    const std::optional<int64_t> operand = evaluateTerm(term.operands[i], values);
    result = operand ? combine(term.head, *result, *operand) : std::nullopt;
  }
  return result;
}

std::string termToString(const Term& term, bool nested) {
  if (term.head == "Integer") return std::string(term.leaf());
  if (term.head == "Symbol" || term.head == "Float") return std::string(term.symbol());
  if (term.operands.empty()) return std::string(term.head);
  static const std::map<std::string_view, std::string_view> kInfix = {{"Add", " + "},
                                                                      {"Mul", "*"},
                                                                      {"FloorDiv", "//"},
                                                                      {"Pow", "**"},
                                                                      {"Equality", " == "},
                                                                      {"Unequality", " != "},
                                                                      {"LessThan", " <= "},
                                                                      {"GreaterThan", " >= "},
                                                                      {"StrictLessThan", " < "},
                                                                      {"StrictGreaterThan", " > "}};
  const auto infix = kInfix.find(term.head);
  const bool bindsTightly = infix != kInfix.end() && !infix->second.starts_with(' ');
  std::vector<std::string> parts;
  for (const Term& operand : term.operands) parts.push_back(termToString(operand, bindsTightly));
  if (infix == kInfix.end()) return fmt::format("{}({})", term.head, join(parts, ", "));
  const std::string joined = replaceAll(join(parts, infix->second), "+ -", "- ");
  return nested ? "(" + joined + ")" : joined;
}

std::string toSympy(const Literal& value) {
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr) return fmt::format("Integer({})", toString(value));
  if (std::isinf(*real)) return *real > 0 ? "oo" : "-oo";
  return std::isnan(*real) ? "nan" : fmt::format("Float('{}', precision=53)", toString(value));
}

/// Calls `visit(name, first, last)` for each symbol, whose text is [first, last).
template <class Visit>
void forEachSymbol(std::string_view text, const Visit& visit) {
  for (size_t first = 0; (first = text.find(kSymbolOpening, first)) != std::string_view::npos;) {
    const size_t name = first + kSymbolOpening.size();
    const size_t quote = text.find('\'', name);
    const size_t closing = text.find(')', quote);
    if (closing == std::string_view::npos) return;
    visit(text.substr(name, quote - name), first, closing + 1);
    first = closing;
  }
}

}  // namespace

std::optional<std::string_view> SymExpr::asSymbol() const {
  const std::vector<std::string_view> names = symbols();
  return text.starts_with(kSymbolOpening) && names.size() == 1 ? std::optional(names[0])
                                                               : std::nullopt;
}

std::vector<std::string_view> SymExpr::symbols() const {
  std::vector<std::string_view> names;
  forEachSymbol(text, [&](std::string_view name, size_t, size_t) { names.push_back(name); });
  return names;
}

SymExpr SymExpr::substituted(const SymbolValues& values) const {
  std::string result;
  size_t copied = 0;
  forEachSymbol(text, [&](std::string_view name, size_t first, size_t last) {
    if (const auto found = values.find(name); found != values.end()) {
      result += text.substr(copied, first - copied) + toSympy(found->second);
      copied = last;
    }
  });
  return {result + text.substr(copied), hint};
}

std::optional<int64_t> SymExpr::evaluate(const SymbolValues& values) const {
  std::string_view rest = text;
  return evaluateTerm(takeTerm(rest), values);
}

std::string toString(const SymExpr& expr) {
  std::string_view rest = expr.text;
  return termToString(takeTerm(rest), false);
}

bool isDataDependent(std::string_view symbol) {
  return symbol.starts_with('u') || symbol.starts_with("zuf");
}

}  // namespace pt2opt
