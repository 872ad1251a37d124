#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "ir/correspondence.h"
#include "pass/pass.h"
#include "report/report.h"
#include "run/seeded_weights.h"

namespace pt2opt::cli {

/// `--check` for one program.
///
/// Most passes leave a program that can stand in for the original, and one comparison covers them
/// all. An *edit*, such as `specialize` or `extract`, does not. So the run is checked in legs: each
/// edit by itself, in what it promises to keep, and each stretch between edits in everything.
class Check {
 public:
  Check(const Program& original, const RewriteFlags& flags)
      : original_(original), flags_(flags), stubs_{flags.operators.stubbed, flags.operators.pure} {}

  void beforeEdit(const Program& program, bool changed);
  void afterEdit(const std::string& pass, const Program& program,
                 const Correspondence& correspondence);
  void afterPass(bool changed);

  /// Compares all legs, and prints the verdict. Returns nothing if one of them fails, and throws an
  /// input error if one cannot be compared.
  std::optional<CheckVerdict> judge(const Program& rewritten, const Log& log);

 private:
  struct Leg {
    const Program* before;
    const Program* after;
    /// The name of the pass; empty for a stretch between edits.
    std::string edit = {};
    Correspondence correspondence = {};
  };

  void addLeg(const Program& after, std::string edit = {}, Correspondence correspondence = {});
  /// Throws an input error if the leg cannot be compared.
  void requireComparable(const Leg& leg) const;
  /// `program`, or a copy with seeded weights if it has none.
  const Program& runnable(const Program& program);
  Comparison compare(const Leg& leg, const Tolerance& tolerance);
  /// Makes the user's batches fit the program after the leg.
  void carryBatchesOver(const Leg& leg);
  std::string labelOf(const Program& program) const;

  const Program& original_;
  const RewriteFlags& flags_;
  StubChoice stubs_;
  std::deque<Program> copies_;
  SeededWeights seeds_;
  std::map<const Program*, Program> seeded_;
  std::vector<Leg> legs_;
  const Program* latest_ = &original_;
  /// Whether a pass has changed the program since `latest_`.
  bool hasChanged_ = false;
  bool isInEdit_ = false;
  /// The batches of `--inputs`, for the program after the current leg and for the one before it.
  std::vector<Batch> given_;
  std::vector<Batch> givenBefore_;
};

}  // namespace pt2opt::cli
