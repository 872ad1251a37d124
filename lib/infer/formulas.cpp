#include "infer/formulas.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/symbolic/algebra.h"

namespace pt2opt {
namespace {

constexpr size_t kMostTerms = 24;
constexpr int64_t kLargestFactor = 4;

bool isConstant(const Dims& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

bool isModerate(int64_t value) { return value > -kLargestValue && value < kLargestValue; }

/// `(factor * expr + shift) // divisor`.
SymInt affine(const SymInt& expr, int64_t factor, int64_t shift, int64_t divisor = 1) {
  const SymInt scaled = factor == 1 ? expr : productOf({{factor}, expr});
  const SymInt shifted = shift == 0 ? scaled : sumOf({scaled, {shift}});
  return divisor == 1 ? shifted : callOf("FloorDiv", {shifted, {divisor}});
}

}  // namespace

FormulaFinder::FormulaFinder(const std::vector<SymInt>& scope,
                             const std::vector<SymbolValues>& samples)
    : samples_(samples) {
  for (const SymInt& expr : scope) add(expr);
  const size_t plain = terms_.size();
  for (size_t i = 0; i < terms_.size() && terms_.size() < kMostTerms; ++i) {
    for (size_t j = 0; j < std::min(plain, i + 1); ++j)
      add(productOf({terms_[i].expr, terms_[j].expr}));
  }
}

void FormulaFinder::add(const SymInt& expr) {
  if (!expr.expr || terms_.size() >= kMostTerms) return;
  Dims values;
  for (const SymbolValues& sample : samples_)
    values.push_back(evaluate(expr, sample).value_or(kLargestValue));
  if (std::ranges::all_of(values, isModerate) && !isConstant(values) &&
      std::ranges::find(terms_, values, &Term::values) == terms_.end())
    terms_.push_back({expr, std::move(values)});
}

bool FormulaFinder::gives(const SymInt& formula, const Dims& observed) const {
  return std::ranges::equal(
      samples_, observed, {}, [&](const SymbolValues& sample) { return evaluate(formula, sample); },
      [](int64_t value) { return std::optional(value); });
}

std::vector<SymInt> FormulaFinder::find(const Dims& observed) const {
  if (isConstant(observed)) return {{observed.front()}};
  if (!std::ranges::all_of(observed, isModerate)) return {};
  if (const auto same = std::ranges::find(terms_, observed, &Term::values); same != terms_.end())
    return {same->expr};
  for (const auto shape : {&FormulaFinder::multiples, &FormulaFinder::clamps,
                           &FormulaFinder::quotients, &FormulaFinder::sums}) {
    if (std::vector<SymInt> found = (this->*shape)(observed); !found.empty()) return found;
  }
  return {};
}

/// Fits `factor * expr + shift` through the samples with the least and the greatest `expr`. The
/// factor may be a fraction, where the operator accepts only multiples of some size.
std::vector<SymInt> FormulaFinder::multiples(const Dims& observed) const {
  std::vector<SymInt> fractions;
  for (const auto& [expr, values] : terms_) {
    const auto [low, high] = std::ranges::minmax_element(values);
    const int64_t atLow = observed[low - values.begin()];
    const int64_t rise = observed[high - values.begin()] - atLow;
    const int64_t common = std::gcd(rise, *high - *low);
    const int64_t factor = rise / common;
    const int64_t divisor = (*high - *low) / common;
    const auto shiftAt = [&](int64_t value, int64_t result) {
      return (static_cast<long double>(result) * divisor) -
             (static_cast<long double>(value) * factor);
    };
    const long double shift = shiftAt(*low, atLow);
    const auto isOnLine = [&](int64_t value, int64_t result) {
      return shiftAt(value, result) == shift;
    };
    if (std::abs(shift) >= kLargestValue || !std::ranges::equal(values, observed, isOnLine))
      continue;
    const SymInt formula = affine(expr, factor, static_cast<int64_t>(shift), divisor);
    if (divisor == 1) return {formula};
    if (fractions.empty()) fractions.push_back(formula);
  }
  return fractions;
}

/// Fits `min` or `max` of `expr + shift` and a constant, or of two expressions.
std::vector<SymInt> FormulaFinder::clamps(const Dims& observed) const {
  const auto [low, high] = std::ranges::minmax_element(observed);
  for (const Term& term : terms_) {
    // The shift is read off at the end that is not clamped.
    const auto lineThrough = [&](auto at) {
      return affine(term.expr, 1, *at - term.values[at - observed.begin()]);
    };
    std::vector<SymInt> formulas = {callOf("Min", {{*high}, lineThrough(low)}),
                                    callOf("Max", {{*low}, lineThrough(high)})};
    for (const Term* other = terms_.data(); other != &term; ++other) {
      if (observed[0] != term.values[0] && observed[0] != other->values[0]) continue;
      for (const char* function : {"Min", "Max"})
        formulas.push_back(callOf(function, {other->expr, term.expr}));
    }
    for (const SymInt& formula : formulas) {
      if (gives(formula, observed)) return {formula};
    }
  }
  return {};
}

/// Fits `(factor * expr + shift) // divisor` by trying all small factors and divisors. Where
/// several shifts fit, it returns the middle one and both extremes.
std::vector<SymInt> FormulaFinder::quotients(const Dims& observed) const {
  std::vector<SymInt> found;
  for (const auto& [expr, values] : terms_) {
    for (int64_t factor = 1; factor <= kLargestFactor; ++factor) {
      for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
        // Each sample confines the shift to an interval of `divisor` values.
        int64_t least = INT64_MIN;
        int64_t most = INT64_MAX;
        for (size_t i = 0; i < values.size() && least <= most; ++i) {
          const int64_t exact = (observed[i] * divisor) - (values[i] * factor);
          least = std::max(least, exact);
          most = std::min(most, exact + divisor - 1);
        }
        if (least > most || std::gcd(factor, divisor) != 1) continue;
        found.push_back(affine(expr, factor, std::midpoint(least, most), divisor));
        if (least == most) continue;
        for (const int64_t shift : {least, most})
          found.push_back(affine(expr, factor, shift, divisor));
      }
    }
    if (!found.empty()) break;
  }
  return found;
}

std::vector<SymInt> FormulaFinder::sums(const Dims& observed) const {
  for (const bool takesThree : {false, true}) {
    for (size_t k = 0; k < terms_.size(); ++k) {
      for (size_t j = 0; j < k; ++j) {
        for (size_t i = 0; i < (takesThree ? j : 1); ++i) {
          std::vector<const Term*> terms = {&terms_[j], &terms_[k]};
          if (takesThree) terms.insert(terms.begin(), &terms_[i]);
          if (std::optional<SymInt> sum = solveSum(terms, observed)) return {*sum};
        }
      }
    }
  }
  return {};
}

/// Solves for whole factors of `terms`, and a constant, that sum to `observed`. It is Gauss-Jordan
/// elimination, with a row for each sample: its terms, a 1, and the observed number.
std::optional<SymInt> FormulaFinder::solveSum(const std::vector<const Term*>& terms,
                                              const Dims& observed) const {
  const size_t unknowns = terms.size() + 1;
  // With as many unknowns as samples anything would fit, so two more samples are needed as a test.
  if (observed.size() < unknowns + 2) return std::nullopt;
  std::vector<std::vector<long double>> rows(observed.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const Term* term : terms) rows[i].push_back(term->values[i]);
    rows[i].insert(rows[i].end(), {1, static_cast<long double>(observed[i])});
  }
  constexpr long double kTiny = 1e-6;
  for (size_t column = 0; column < unknowns; ++column) {
    const auto pivot = rows.begin() + static_cast<ptrdiff_t>(column);
    std::iter_swap(pivot, std::ranges::max_element(pivot, rows.end(), {}, [&](const auto& row) {
                     return std::abs(row[column]);
                   }));
    if (std::abs((*pivot)[column]) < kTiny) return std::nullopt;
    for (std::vector<long double>& row : rows) {
      const long double times = &row == &*pivot ? 0 : row[column] / (*pivot)[column];
      for (size_t i = column; i <= unknowns; ++i) row[i] -= times * (*pivot)[i];
    }
  }
  std::vector<SymInt> summands;
  for (size_t i = 0; i < unknowns; ++i) {
    const long double factor = rows[i].back() / rows[i][i];
    if (!(std::abs(factor) < kLargestValue) || std::abs(factor - std::round(factor)) > kTiny)
      return std::nullopt;
    summands.push_back(i < terms.size() ? affine(terms[i]->expr, std::llround(factor), 0)
                                        : SymInt{std::llround(factor)});
  }
  SymInt sum = sumOf(summands);
  return gives(sum, observed) ? std::optional(std::move(sum)) : std::nullopt;
}

}  // namespace pt2opt
