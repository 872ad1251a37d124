#pragma once

#include <optional>

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Bounds on the elements of integer tensors that hold on every call of a program: an interval
/// analysis. It knows constants, constructors, casts, plain arithmetic and calls that move
/// elements.
class IntegerRanges {
 public:
  /// In doubles, which are exact far beyond int32.
  struct Interval {
    double least;
    double most;
  };

  explicit IntegerRanges(Rewriter& rewriter);

  bool fitsInt32(const Value& value) const;
  /// Whether the call does the same on int32 as on int64, as long as all values fit.
  static bool takesInt32(const Node& call);

 private:
  using Known = std::optional<Interval>;

  Known ofInput(const Value& input) const;
  Known ofResults(const Node& call) const;
  Known ofArithmetic(const Node& call) const;
  Known of(const Argument* argument) const;
  Known of(const Value& value) const;
  Known ofSize(const SymExpr& expr) const;

  Rewriter& rewriter_;
  IdMap<Value, Known> known_;
};

}  // namespace pt2opt::passes
