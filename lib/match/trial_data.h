#pragma once

#include <array>
#include <vector>

#include "eval/backend.h"
#include "ir/type.h"
#include "match/match.h"
#include "match/trial_sizes.h"

/// The seeded operands that a rule is tried on.
namespace pt2opt::match {

/// The kinds of data to draw. Each shows mistakes that the others hide.
enum class Filling : uint8_t {
  /// Normally distributed, so of both signs.
  Normal,
  /// For logarithms and roots, where a negative number only gives NaN on both sides.
  Positive,
  /// Large enough to pass the bounds of a clamp.
  Large,
  /// With zeros and ties. Its integers are 0 and 1, which are valid as most indices.
  Round,
  /// Normally distributed, but for some NaN.
  Nan,
};

inline constexpr std::array kFillings = {Filling::Normal, Filling::Positive, Filling::Large,
                                         Filling::Round};

class TrialData {
 public:
  TrialData(Backend& backend, const std::vector<Match::Assumption>& assumptions,
            const SmallerSizes& sizes)
      : backend_(backend), assumptions_(assumptions), sizes_(sizes) {}

  /// Random data for `value`, with the sizes and strides that its type has for these symbols, and
  /// within the match's assumptions. Its numbers are multiplied by `scale`. Throws an input error
  /// if no such data can be made.
  Datum draw(const Value& value, const SymbolValues& symbols, Filling filling, double scale);
  /// `datum` with each float moved at random, about as far as one rounding would move it.
  Datum nudged(const Value& value, const Datum& datum);

 private:
  Datum reals(int64_t count, DType drawn, Filling filling);
  Datum integers(int64_t count, Filling filling);
  Datum flags(int64_t count, Filling filling);
  Datum laidOut(const Value& value, Datum elements, const Geometry& geometry);

  Backend& backend_;
  const std::vector<Match::Assumption>& assumptions_;
  const SmallerSizes& sizes_;
};

}  // namespace pt2opt::match
