#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "check/difference.h"
#include "run/inputs.h"

namespace pt2opt {

class Specialization;

/// The second call on a batch shows what the first one did to the state. A large batch is spared
/// it.
inline int callsOn(const Batch& batch) { return batch.isLarge ? 1 : 2; }

/// How two programs behaved on the same inputs.
struct Comparison {
  /// One thing that was compared: a result, an input or state that a call changed, or anything else
  /// in which the programs differ.
  struct Subject {
    std::string name;
    Difference difference;
  };

  struct Divergence {
    std::string node;
    std::string op;
    std::string sourceLine;
    Difference difference;
  };

  /// Inputs that we made up, and that the first program failed on.
  struct Skip {
    /// With the cause.
    std::string text;
    /// Many correct programs fail on such inputs, as on an empty batch.
    bool isUsual = false;
  };

  bool isEqual() const { return failedOn.empty(); }
  /// Adds `difference` to the subject `name`. `place` describes the call that showed it.
  /// Its totals wait in `pool` for judgePool().
  void note(const std::string& name, Difference difference, const std::string& place);
  /// Judges together all that was noted since the last time. `place` describes those calls.
  void judgePool(const std::string& place);
  /// Calls judgePool() unless the batch at `index` is judged together with the next. The user's
  /// batches are, and a made-up one is judged by itself.
  void endBatch(const std::vector<Batch>& batches, size_t index);

  Tolerance tolerance;
  int calls = 0;
  std::vector<Subject> subjects;
  /// Over all subjects, and over the calls that do not count in their figures too.
  Difference worst;
  /// The call on which they first differed; empty if none.
  std::string failedOn;
  /// The first value of the second program that differs from its namesake in the first.
  std::optional<Divergence> divergence;
  std::vector<Skip> skipped;
  /// The ways in which they may differ that could not be tested, a sentence each.
  std::vector<std::string> unchecked;
  /// The operators that were stubbed, and so not run.
  std::vector<std::string> stubbed;
  /// A program was exported by another series of PyTorch than that of the LibTorch which ran it.
  bool ranOnOtherSeries = false;
  /// By name, the index of each entry of `subjects`.
  std::unordered_map<std::string, size_t> subjectAt;
  std::map<std::string, Totals> pool;
  /// By subject, the mean square of its numbers in the first pool that had any.
  std::map<std::string, long double> usualSquares;
  /// Set for the calls that get results fed back. The user has not asked for them, so they stay out
  /// of the figures unless they are the first to fail.
  bool isAside = false;
};

struct NamedProgram {
  const Program& program;
  std::string label;
  /// Values from this id on were made by passes. They may reuse the names of removed values, so
  /// they have no namesake in the original.
  uint32_t firstNewValue = UINT32_MAX;
};

/// Globs for the operators that get a stub where they cannot be run, and for the pure ones among
/// them.
struct StubChoice {
  std::vector<std::string> stubbed;
  std::vector<std::string> pure;
};

/// Whether `program` calls an operator, of any overload, more often than `other` does.
bool hasMoreCallsOf(std::string_view family, const Program& program, const Program& other);

/// Calls both programs twice on each batch with the same seed, and then with results passed back
/// in, and compares all that a caller sees. It goes on after a call that differs. Throws an
/// input error if either cannot be run. With a `specialization` from `a` to `b`, the batches are
/// those of `b`.
Comparison compare(const NamedProgram& a, const NamedProgram& b, const std::vector<Batch>& batches,
                   const Tolerance& tolerance, const StubChoice& stubs, Backend& backend,
                   const Specialization* specialization = nullptr);

}  // namespace pt2opt
