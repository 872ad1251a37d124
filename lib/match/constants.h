#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt::match {

/// What is known of a tensor's elements before the program runs. It looks through the calls that
/// `default` would fold, so that a match does not depend on whether that has run.
class Constants {
 public:
  /// A weight that is stored narrow and widened in each call is a constant only with `widens`.
  Constants(const Program& program, const Analysis& analysis, Backend& backend, bool widens = false)
      : program_(program), analysis_(analysis), backend_(backend), widens_(widens) {}

  /// Reason::None for a *constant*: a value that a few calls compute from frozen tensors, and that
  /// nothing writes to.
  Reason whyNotConstant(const Value& value) { return whyNotConstant(value, 0); }
  /// Computes a constant, anew each time. Returns nothing if that fails.
  std::optional<Tensor> tensorOf(const Value& value);
  /// The stored tensors that a constant is computed from.
  std::vector<const Value*> inputsOf(const Value& value) const;

  /// The stored tensors whose values the functions below have gone by for `value`.
  std::vector<const Value*> inputsBehindBounds(const Value& value) const;

  /// The number that all elements are, if `value` is a constant whose elements are all equal.
  std::optional<double> onlyNumberIn(const Value& value);
  /// A number that no element is below, for values that are not constant too. Minus infinity if
  /// none is known, or if an element may be NaN. With a `floor`, only the elements above it count.
  double lowerBoundOf(const Value& value, std::optional<double> floor = std::nullopt) {
    return lowerBoundOf(value, floor, 0);
  }

 private:
  struct Span {
    double least;
    double most;
  };

  Reason whyNotConstant(const Value& value, int depth);
  Reason whyNotComputable(const Node& call, int depth);
  bool keepsItsElements(const Value& value) const;
  std::optional<Span> spanOf(const Value& value);
  double lowerBoundOf(const Value& value, std::optional<double> floor, int depth);
  double lowerBoundOfResult(const Node& call, std::optional<double> floor, int depth);
  double leastAbove(const Value& constant, double floor);
  /// `number` as a tensor of this dtype would hold it.
  double rounded(double number, DType dtype);

  const Program& program_;
  const Analysis& analysis_;
  Backend& backend_;
  bool widens_;
  IdMap<Value, std::optional<Reason>> reasons_;
  std::map<std::pair<uint32_t, std::optional<double>>, double> lowerBounds_;
  std::unordered_map<uint32_t, std::optional<Span>> spans_;
};

}  // namespace pt2opt::match
