// The canonical form of a term is that of a sum of integer multiples. Sums are merged, integer
// factors are gathered and distributed, and any other call becomes one summand, with its operands
// sorted if they commute. A product of two sums is not multiplied out. So equal forms prove that
// two terms are equal, while different forms prove nothing.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ir/symbolic/term.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = SymTerm::Kind;

/// For the canonical form of each summand, its factor. The constant is under the empty name.
using Sum = std::map<std::string, int64_t>;

/// Adds `times * other` to `sum`. False if a factor overflows.
bool addMultiple(Sum& sum, const Sum& other, int64_t times) {
  return std::ranges::none_of(other, [&](const auto& summand) {
    int64_t product = 0;
    int64_t& factor = sum[summand.first];
    return __builtin_mul_overflow(summand.second, times, &product) ||
           __builtin_add_overflow(factor, product, &factor);
  });
}

std::string callText(std::string_view function, const std::vector<std::string>& operands) {
  return fmt::format("{}({})", function, join(operands, ", "));
}

std::string formOf(const Sum& sum) {
  std::vector<std::string> summands;
  for (const auto& [name, factor] : sum) {
    if (factor != 0)
      summands.push_back(factor == 1 && !name.empty() ? name : fmt::format("{} {}", factor, name));
  }
  return summands.size() == 1 ? summands[0] : callText("Add", summands);
}

/// The call as one summand, given the sums of its operands.
Sum asSummand(const SymTerm& call, const std::vector<Sum>& operands) {
  std::vector<std::string> forms;
  for (const Sum& operand : operands) forms.push_back(formOf(operand));
  if (isOneOf(call.text, {"Add", "Mul", "Max", "Min", "And", "Or", "Equality", "Unequality"}))
    std::ranges::sort(forms);
  // ExecuTorch writes both as `//`.
  return {{callText(call.calls("CleanDiv") ? "FloorDiv" : call.text, forms), 1}};
}

/// Gathers the integer factors of a product. Nothing if they overflow.
std::optional<Sum> gatherFactors(const SymTerm& call, const std::vector<Sum>& operands) {
  int64_t factor = 1;
  std::vector<Sum> symbolic;
  for (const Sum& operand : operands) {
    if (operand.size() != 1) {
      symbolic.push_back(operand);
      continue;
    }
    const auto& [name, own] = *operand.begin();
    if (__builtin_mul_overflow(factor, own, &factor)) return std::nullopt;
    if (!name.empty()) symbolic.push_back({{name, 1}});
  }
  if (symbolic.empty()) return Sum{{"", factor}};
  Sum product;
  return addMultiple(product, symbolic.size() == 1 ? symbolic[0] : asSummand(call, symbolic),
                     factor)
             ? std::optional(product)
             : std::nullopt;
}

Sum toSum(const SymTerm& term) {
  const std::optional<Literal> value = evaluate(term, {});
  if (value && std::holds_alternative<int64_t>(*value)) return {{"", std::get<int64_t>(*value)}};
  if (value || term.kind != Kind::Call) return {{value ? toString(*value) : term.text, 1}};
  std::vector<Sum> operands;
  for (const SymTerm& operand : term.operands) operands.push_back(toSum(operand));
  if (term.calls("Mul")) {
    if (std::optional<Sum> product = gatherFactors(term, operands)) return std::move(*product);
  } else if (term.calls("Add")) {
    Sum sum;
    if (std::ranges::all_of(operands, [&](const Sum& one) { return addMultiple(sum, one, 1); }))
      return sum;
  }
  return asSummand(term, operands);
}

}  // namespace

std::string canonicalForm(const SymTerm& term) { return formOf(toSum(term)); }

}  // namespace pt2opt
