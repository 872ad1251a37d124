#pragma once

#include <string>
#include <vector>

#include "check/comparison.h"
#include "check/strictness.h"
#include "pass/runner.h"
#include "run/inputs.h"

/// What counts as proof that a rewrite has kept a program's behaviour. This is `--check`.
namespace pt2opt {

struct CheckOptions {
  /// Without any, the sample inputs are used, and made-up ones of other sizes.
  std::vector<GivenBatch> batches = {};
  Demands demands = {};
  StubChoice stubs = {};
  /// What messages call the original program.
  std::string label = "the original program";
  /// Gets the warnings.
  Listener* listener = nullptr;
};

struct CheckVerdict {
  bool hasPassed() const { return comparison.isEqual(); }

  std::string program;
  /// Which test it was: the name of an exactness, or "given" if the user set the tolerance.
  std::string test;
  /// Of the step that failed, or else of all together. It has no calls if every step was meant to
  /// change the results.
  Comparison comparison;
  /// After a failure: the program that behaves differently, and what the user might do.
  std::string failedProgram = {};
  std::string hint = {};
  /// Seeded values stood in for weights that have none.
  bool hasSeededWeights = false;
};

/// Compares `rewritten` with `original`, as strictly as the passes in `log` promise.
///
/// Load `original` from its file again where there is one. A copyOf() shares the bytes of its
/// tensors, and so would not show a faulty pass that writes to them.
///
/// Most passes leave a program that can stand in for the original, and one comparison covers them
/// all. An edit, such as `specialize` or `extract`, does not. So a run is checked in steps: each
/// edit in what it promises to keep, and the passes between edits in everything. A run with edits
/// needs RunSettings::keepsSteps for that. Throws an input error if a step cannot be compared.
[[nodiscard]] CheckVerdict check(const Program& original, const Program& rewritten, const Log& log,
                                 const CheckOptions& options = {});

/// The batches to compare on when the user gives none.
std::vector<Batch> batchesForChecking(const NamedProgram& named, Listener& listener);

}  // namespace pt2opt
