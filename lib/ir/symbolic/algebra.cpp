#include "ir/symbolic/algebra.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "support/sizes.h"

namespace pt2opt {
namespace {

using Kind = SymTerm::Kind;

/// Turns `term`, a simplified form of `function(operands)`, into a SymInt: a plain number if it is
/// constant, and else an expression with the spelling of the operands and a hint from theirs.
SymInt numberOf(const SymTerm& term, std::string_view function,
                const std::vector<SymInt>& operands) {
  if (const std::optional<Literal> known = evaluate(term, {});
      known && std::holds_alternative<int64_t>(*known))
    return {std::get<int64_t>(*known)};
  Spelling spelling = Spelling::Srepr;
  SymTerm example{Kind::Call, std::string(function)};
  for (const SymInt& operand : operands) {
    if (operand.expr) spelling = operand.expr->parsed().spelling;
    example.operands.push_back(SymTerm::of(operand.expr ? operand.expr->hint : operand.value));
  }
  const Literal hint = evaluate(example, {}).value_or(None());
  return {0, std::make_shared<SymExpr>(SymExpr{spell(term, spelling), hint})};
}

/// The terms of `numbers`, where a call of `function` counts as its operands.
std::vector<SymTerm> flattened(const std::vector<SymInt>& numbers, std::string_view function) {
  std::vector<SymTerm> terms;
  for (const SymInt& number : numbers) {
    SymTerm term = termOf(number);
    if (!term.calls(function)) term = {Kind::Call, "", {std::move(term)}};
    std::ranges::move(term.operands, std::back_inserter(terms));
  }
  return terms;
}

/// Takes the integers out of `terms`, and returns `function` of them as a term.
SymTerm gatherIntegers(std::vector<SymTerm>& terms, std::string_view function, int64_t neutral) {
  const auto isInteger = [](const SymTerm& term) { return term.kind == Kind::Integer; };
  SymTerm all{Kind::Call, std::string(function), {SymTerm::of(neutral), SymTerm::of(neutral)}};
  std::ranges::copy_if(terms, std::back_inserter(all.operands), isInteger);
  std::erase_if(terms, isInteger);
  return SymTerm::of(evaluate(all, {}).value_or(kHuge));
}

SymTerm joined(std::vector<SymTerm> terms, std::string_view function) {
  return terms.size() == 1 ? std::move(terms[0])
                           : SymTerm{Kind::Call, std::string(function), std::move(terms)};
}

}  // namespace

SymTerm termOf(const SymInt& number) {
  return number.expr ? number.expr->parsed().root : SymTerm::of(number.value);
}

SymInt sumOf(const std::vector<SymInt>& summands) {
  if (summands.size() == 1) return summands[0];
  std::vector<SymTerm> terms = flattened(summands, "Add");
  const SymTerm constant = gatherIntegers(terms, "Add", 0);
  if (constant.text != "0" || terms.empty()) terms.push_back(constant);
  return numberOf(joined(std::move(terms), "Add"), "Add", summands);
}

SymInt productOf(const std::vector<SymInt>& factors) {
  if (factors.size() == 1) return factors[0];
  std::vector<SymTerm> terms = flattened(factors, "Mul");
  const SymTerm constant = gatherIntegers(terms, "Mul", 1);
  if (constant.text == "0") return {0};
  // In sympy's order, so that the result is spelt as export spells it.
  std::map<std::string, std::pair<SymTerm, int64_t>> powers;
  for (const SymTerm& term : terms) {
    const std::string key = (term.kind == Kind::Symbol ? " " : "") + toString(term);
    ++powers.try_emplace(key, term, 0).first->second.second;
  }
  terms.clear();
  if (constant.text != "1" || powers.empty()) terms.push_back(constant);
  for (const auto& [base, exponent] : powers | std::views::values)
    terms.push_back(exponent == 1 ? base
                                  : SymTerm{Kind::Call, "Pow", {base, SymTerm::of(exponent)}});
  return numberOf(joined(std::move(terms), "Mul"), "Mul", factors);
}

SymInt callOf(std::string_view function, const std::vector<SymInt>& operands) {
  SymTerm call{Kind::Call, std::string(function)};
  std::ranges::transform(operands, std::back_inserter(call.operands), termOf);
  return numberOf(call, function, operands);
}

std::optional<int64_t> evaluate(const SymInt& number, const SymbolValues& values) {
  return number.expr ? number.expr->evaluate(values) : number.value;
}

std::vector<SymInt> denseStrides(const std::vector<SymInt>& sizes,
                                 const std::vector<size_t>& order) {
  std::vector<SymInt> strides(sizes.size());
  SymInt stride{1};
  for (const size_t dim : order | std::views::reverse) {
    strides[dim] = stride;
    const SymInt& size = sizes[dim];
    if (dim == order.front() || (!size.expr && size.value <= 1)) continue;
    stride = stride.expr || size.expr ? productOf({stride, size})
                                      : SymInt{saturatingMultiply(stride.value, size.value)};
  }
  return strides;
}

std::vector<SymInt> rowMajorStrides(const std::vector<SymInt>& sizes) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), size_t{0});
  return denseStrides(sizes, order);
}

ScalarType::Kind scalarKindOf(const Literal& number) {
  using enum ScalarType::Kind;
  return isInteger(number) ? Int : std::holds_alternative<double>(number) ? Float : Bool;
}

SymTerm symbolNamed(std::string name) {
  const char* assumed = name.starts_with('z')   ? ", real=True"
                        : isDataDependent(name) ? ", integer=True"
                                                : ", positive=True, integer=True";
  return {Kind::Symbol, std::move(name), {}, assumed};
}

}  // namespace pt2opt
