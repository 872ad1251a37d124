#pragma once

#include <array>
#include <vector>

#include "eval/backend.h"
#include "ir/type.h"
#include "match/match.h"
#include "match/trial_sizes.h"
#include "run/random_data.h"

/// The seeded operands that a rule is tried on.
namespace pt2opt::match {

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
  Datum laidOut(const Value& value, Datum elements, const Geometry& geometry);

  Backend& backend_;
  const std::vector<Match::Assumption>& assumptions_;
  const SmallerSizes& sizes_;
};

}  // namespace pt2opt::match
