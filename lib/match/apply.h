#pragma once

#include <functional>
#include <string>

#include "match/rule.h"

namespace pt2opt {
class Rewriter;
}

namespace pt2opt::match {

struct Policy {
  /// What the report calls a rewrite.
  std::string action;
  /// Built-in rules have tests of their own, so on large tensors they are applied without a trial.
  /// If one fails its trial, that match is left as it is, whereas a user's rule ends the run.
  bool isBuiltIn = false;
  /// Whether a copy may be added to give a new result the strides of the old one.
  bool mayCopy = true;
  /// If set, only the matches that have such a call are rewritten.
  std::function<bool(const Node&)> needsRewriting = nullptr;
};

/// Rewrites the program by the rules until none applies. Throws an error of the kind Differs for a
/// user's rule whose sides disagree.
void applyRules(Rewriter& rewriter, const RuleSet& rules, const Policy& policy);

}  // namespace pt2opt::match
