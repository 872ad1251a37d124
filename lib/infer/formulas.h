#pragma once

#include <vector>

#include "ir/type.h"

namespace pt2opt {

inline constexpr int64_t kLargestDivisor = 1024;
/// Below this, a number times a factor or a divisor cannot overflow.
inline constexpr int64_t kLargestValue = int64_t{1} << 51;

/// Finds a formula for a size that was observed at several samples, in terms of the expressions
/// that are in scope.
///
/// It tries the forms that sizes commonly have, the simplest first: a constant, a multiple of one
/// expression, a clamped expression, a quotient that rounds down, and a sum of two or three
/// expressions.
class FormulaFinder {
 public:
  /// `scope` has the preferred expressions first. Their products are tried too.
  FormulaFinder(const std::vector<SymInt>& scope, const std::vector<SymbolValues>& samples);

  /// The formulas of the simplest form that give `observed`, which has one number per sample. There
  /// are several if the samples leave open at which values a quotient goes up by one.
  std::vector<SymInt> find(const Dims& observed) const;

 private:
  struct Term {
    SymInt expr;
    /// One per sample.
    Dims values;
  };

  void add(const SymInt& expr);
  bool gives(const SymInt& formula, const Dims& observed) const;
  std::vector<SymInt> multiples(const Dims& observed) const;
  std::vector<SymInt> clamps(const Dims& observed) const;
  std::vector<SymInt> quotients(const Dims& observed) const;
  std::vector<SymInt> sums(const Dims& observed) const;
  std::optional<SymInt> solveSum(const std::vector<const Term*>& terms, const Dims& observed) const;

  const std::vector<SymbolValues>& samples_;
  std::vector<Term> terms_;
};

}  // namespace pt2opt
