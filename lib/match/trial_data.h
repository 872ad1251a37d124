#pragma once

#include <array>
#include <vector>

#include "eval/backend.h"
#include "ir/type.h"
#include "match/match.h"

/// The seeded operands that a rule is tried on.
namespace pt2opt::match {

/// Each shows mistakes that the others hide.
enum class Filling : uint8_t {
  /// Of both signs.
  Normal,
  /// For logarithms and roots, which are NaN on both sides for half of the above.
  Positive,
  /// Past the bounds of a clamp.
  Large,
  /// With zeros and ties. Its integers are 0 and 1, which are valid as most indices.
  Round,
};

inline constexpr std::array kFillings = {Filling::Normal, Filling::Positive, Filling::Large,
                                         Filling::Round};

class TrialData {
 public:
  TrialData(Backend& backend, const std::vector<Match::Assumption>& assumptions)
      : backend_(backend), assumptions_(assumptions) {}

  /// With the sizes and strides that the value's type has for these symbols, and within what the
  /// rule's conditions know of it. Throws an input error if there is no such datum.
  Datum draw(const Value& value, const SymbolValues& symbols, Filling filling);
  /// The same floats, each moved about as far as rounding would move it.
  Datum nudged(const Value& value, const Datum& datum);

 private:
  Datum reals(int64_t count, DType drawn, Filling filling);
  Datum integers(int64_t count, Filling filling);
  Datum flags(int64_t count, Filling filling);
  Datum laidOut(const Value& value, Datum elements, const Geometry& geometry);

  Backend& backend_;
  const std::vector<Match::Assumption>& assumptions_;
};

}  // namespace pt2opt::match
