#pragma once

#include <string>

#include "match/rule.h"

namespace pt2opt {
class Rewriter;
}

namespace pt2opt::match {

struct Policy {
  /// What the report calls a rewrite.
  std::string action;
  /// Built-in rules have tests, so they go untried on large tensors. And a match on which one turns
  /// out wrong is left as it is, where a user's rule ends the run.
  bool isBuiltIn = false;
  /// A result may be copied to give it the strides that it had.
  bool mayCopy = true;
};

/// Rewrites the program by the rules until none applies. Throws an error of the kind Differs for a
/// user's rule whose sides disagree.
void applyRules(Rewriter& rewriter, const RuleSet& rules, const Policy& policy);

}  // namespace pt2opt::match
