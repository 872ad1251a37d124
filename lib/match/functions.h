#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "match/constants.h"
#include "match/match.h"

/// What the expressions of a rule mean.
namespace pt2opt::match {

/// What an expression can ask about.
struct Surroundings {
  const Analysis& analysis;
  Constants& constants;
  /// `value`, `least` and `least_above` add to its assumptions what they have told the rule about a
  /// tensor.
  Match& match;
};

/// The value of the expression, where `names` gives what each slot stands for. Returns nothing if
/// the value may differ between calls of the program, or is undefined, like the rank of a number.
std::optional<Bound> evaluate(const Expression& expression,
                              std::span<const std::optional<Bound>> names, Surroundings& around);

/// Nothing if there is no such function.
std::optional<size_t> arityOf(std::string_view function);
std::vector<std::string> functionNames();

}  // namespace pt2opt::match
