#pragma once

#include <string>
#include <vector>

#include "match/constants.h"
#include "match/match.h"

/// Finds the places where a clause holds.
///
/// A search starts at one call, binds the clause's result to it, and goes through the lines from
/// the last to the first. By then a later line has always bound a line's result to a value, so
/// there is just one call to look at: the one that gives that value. The conditions come last.
///
/// The only choices are the spelling of a pattern and the order of operands that commute. Each is
/// tried in turn, and undone if the rest of the search fails. The clause alone bounds their number,
/// so a search costs the same in a program of any size.
namespace pt2opt::match {

struct SearchHooks {
  /// Is offered each match in turn. Returning true ends the search.
  FunctionRef<bool(Match&)> accept;
  /// Is called when all calls have matched, but a condition fails. Conditions inside the patterns
  /// that the clause uses do not count.
  FunctionRef<void(const Condition&)> onUnmet;
};

/// Looks for matches that end at `root`. Returns whether one was accepted.
bool search(const Clause& clause, Node& root, const Analysis& analysis, Constants& constants,
            const SearchHooks& hooks);

/// The operator of a call as a pattern names it: "aten.add.Tensor" also for `aten.add_.Tensor`.
std::string functionalOp(const Node& call);

/// The operators that the root of a match can have. A null entry stands for any operator.
std::vector<const std::string*> rootsOf(const Clause& clause);

}  // namespace pt2opt::match
