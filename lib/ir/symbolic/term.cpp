#include "ir/symbolic/term.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = SymTerm::Kind;

std::vector<std::string> eachOperand(const SymTerm& term,
                                     FunctionRef<std::string(const SymTerm&)> write) {
  std::vector<std::string> texts;
  for (const SymTerm& operand : term.operands) texts.push_back(write(operand));
  return texts;
}

std::string asCall(std::string_view function, const std::vector<std::string>& operands) {
  return fmt::format("{}({})", function, join(operands, ", "));
}

/// What stands between the operands of arithmetic; empty for any other call.
std::string_view arithmeticSign(const SymTerm& term) {
  return term.calls("Add")        ? " + "
         : term.calls("Mul")      ? "*"
         : term.calls("FloorDiv") ? "//"
         : term.calls("Pow")      ? "**"
                                  : "";
}

std::string forPeople(const SymTerm& term, bool isBracketed) {
  static const std::map<std::string_view, std::string_view> kComparisons = {
      {"Equality", " == "},    {"Unequality", " != "},    {"LessThan", " <= "},
      {"GreaterThan", " >= "}, {"StrictLessThan", " < "}, {"StrictGreaterThan", " > "}};
  if (term.kind != Kind::Call) return term.text;
  const auto comparison = kComparisons.find(term.text);
  const std::string_view sign =
      comparison != kComparisons.end() ? comparison->second : arithmeticSign(term);
  const bool bindsTightly = !sign.empty() && !sign.starts_with(' ');
  const std::vector<std::string> parts =
      eachOperand(term, [&](const SymTerm& operand) { return forPeople(operand, bindsTightly); });
  if (sign.empty()) return asCall(term.text, parts);
  const std::string joined = replaceAll(join(parts, sign), "+ -", "- ");
  return isBracketed ? "(" + joined + ")" : joined;
}

}  // namespace

SymTerm SymTerm::of(const Literal& number) {
  const auto* real = std::get_if<double>(&number);
  if (real == nullptr) {
    const bool isFlag = std::holds_alternative<bool>(number);
    return {isFlag ? Kind::Word : Kind::Integer, lowercase(toString(number))};
  }
  if (std::isfinite(*real)) return {Kind::Real, toString(number), {}, ", precision=53"};
  return {Kind::Word, std::isnan(*real) ? "nan" : *real > 0 ? "oo" : "-oo"};
}

bool SymTerm::any(FunctionRef<bool(const SymTerm&)> test) const {
  return test(*this) ||
         std::ranges::any_of(operands, [&](const SymTerm& operand) { return operand.any(test); });
}

std::string spell(const SymTerm& term, Spelling spelling) {
  const bool isInfix = spelling == Spelling::Infix;
  if (term.kind == Kind::Call) {
    const std::vector<std::string> parts =
        eachOperand(term, [&](const SymTerm& operand) { return spell(operand, spelling); });
    return isInfix && !arithmeticSign(term).empty() ? "(" + join(parts, arithmeticSign(term)) + ")"
                                                    : asCall(term.text, parts);
  }
  if (isInfix) return term.text.starts_with('-') ? "(" + term.text + ")" : term.text;
  switch (term.kind) {
    case Kind::Integer: return fmt::format("Integer({})", term.text);
    case Kind::Real: return fmt::format("Float('{}'{})", term.text, term.keywords);
    case Kind::Symbol: return fmt::format("Symbol('{}'{})", term.text, term.keywords);
    default: return term.text;
  }
}

std::string toString(const SymTerm& term) { return forPeople(term, false); }

SymTerm replaceSymbols(SymTerm term,
                       FunctionRef<std::optional<SymTerm>(const std::string&)> replacementFor) {
  if (term.kind == Kind::Symbol) return replacementFor(term.text).value_or(term);
  for (SymTerm& operand : term.operands)
    operand = replaceSymbols(std::move(operand), replacementFor);
  return term;
}

}  // namespace pt2opt
