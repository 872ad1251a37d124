#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "match/draft.h"

namespace pt2opt::match {

/// Runs both sides of a rule on seeded data of the types that it has matched.
///
/// The sides agree if each element is as close as `--check` demands after a pass that changes
/// rounding. Where a sum cancels or a softmax is steep, two correct computations can be further
/// apart. So the sides also agree if their distance is at most a few times what the pattern's own
/// result moves when its operands are *nudged* by one rounding error.
class Trials {
 public:
  /// Built-in rules are tested in depth beforehand, so their trial has only to show that they suit
  /// the match. It is quicker: it has fewer kinds of data, and tries a large match at smaller
  /// sizes.
  Trials(Rewriter& rewriter, bool areBuiltIn) : rewriter_(rewriter), areBuiltIn_(areBuiltIn) {}

  /// Returns nothing if the sides agree. Matches that differ only in their names share one trial.
  std::optional<Draft::Fault> judge(const Match& match, const Draft& draft);

 private:
  Rewriter& rewriter_;
  bool areBuiltIn_;
  std::unordered_map<std::string, std::optional<Draft::Fault>> verdicts_;
  std::optional<SymbolValues> examples_;
};

}  // namespace pt2opt::match
