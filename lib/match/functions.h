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
  /// It gains an assumption for each look at a tensor's elements.
  Match& match;
};

/// Nothing where the answer is not sure to be the same on every call of the program, and where
/// there is none, as for the rank of a number. `names` are indexed by slot.
std::optional<Bound> evaluate(const Expression& expression,
                              std::span<const std::optional<Bound>> names, Surroundings& around);

/// Nothing if there is no such function.
std::optional<size_t> arityOf(std::string_view function);
std::vector<std::string> functionNames();

}  // namespace pt2opt::match
