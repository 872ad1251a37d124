#pragma once

#include <functional>
#include <string>
#include <vector>

#include "match/constants.h"
#include "match/match.h"
#include "pass/rewriter.h"

namespace pt2opt::match {

/// What a rewrite has done with a match.
struct Outcome {
  /// Why the match was left as it is; Reason::None if its root has been replaced.
  Reason reason = Reason::None;
  std::string detail = {};
  /// The new calls, in order. They are searched next.
  std::vector<Node*> created = {};
};

/// What to look for, and what to do with it: the two sides of a rule, or a pattern and some C++.
struct Rewrite {
  const Clause* clause = nullptr;
  /// Is called only for matches whose calls could all be moved to where the root stands.
  std::function<Outcome(Match&, Constants&)> apply;
  /// An optional filter, for what a pattern cannot express. A match that it rejects gets no remark.
  std::function<bool(const Match&, Constants&)> isCandidate = nullptr;
};

/// Applies the first rewrite that fits at each call, in execution order, and goes over the program
/// again until none does. A call that matches and stays gets a remark that says why. Throws a usage
/// error that names the rewrites if they never come to an end.
void rewriteUntilSettled(Rewriter& rewriter, const std::vector<Rewrite>& rewrites);

/// The same, with one copy of `rewrite` for each spelling of `pattern` as its clause.
void rewriteUntilSettled(Rewriter& rewriter, const Pattern& pattern, Rewrite rewrite);

}  // namespace pt2opt::match
