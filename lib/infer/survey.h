#pragma once

#include <optional>
#include <vector>

#include "infer/formulas.h"
#include "infer/probe.h"
#include "infer/samples.h"

namespace pt2opt {

/// Probes one call at many samples of its symbols, and finds formulas for the sizes that it gives.
///
/// An operator may refuse a sample, as `mm` does where its inner sizes differ, and such samples are
/// ignored. If too few are left to pin a formula down, the survey gives no answer. If several
/// formulas fit, it probes further samples at which they disagree, until they agree on all that are
/// left to try.
class Survey {
 public:
  /// Probes the example, and further samples if the call has symbols.
  Survey(const Node& call, const OperatorSchema& schema, const SampleSpace& space,
         ProbeOptions options, Backend& backend);

  /// What the example gave. It is Unknown if the other samples do not bear it out.
  const ProbeOutcome& example() const { return seen_.front(); }

  /// The formula for the number that `read` takes from a result; nothing if none is found. `guess`
  /// is tried first.
  std::optional<SymInt> formulaFor(size_t result, FunctionRef<int64_t(const Datum&)> read,
                                   const std::optional<SymInt>& guess = {});

 private:
  void probeAt(const SymbolValues& sample, const ProbeOptions& options);
  void probeDistant(const SymbolValues& sample);
  std::vector<const SampleSpace::Symbol*> tiedSymbols() const;
  bool hasSeenEnough() const;
  bool assumesWhatExportDoes(const SymbolValues& sample) const;
  /// A sample that was not tried yet, and at which the formulas disagree. With `onlyAtSteps`, it
  /// has to lie where the first formula changes its value; such a sample rules out about half of
  /// the quotients.
  std::optional<SymbolValues> tieBreaker(const std::vector<SymInt>& formulas,
                                         bool onlyAtSteps) const;

  const Node& call_;
  const OperatorSchema& schema_;
  const SampleSpace& space_;
  ProbeOptions options_;
  Backend& backend_;
  std::vector<SymInt> scope_;
  std::vector<SymbolValues> tried_;
  /// The samples of `tried_` that the operator accepted, and what it gave for each.
  std::vector<SymbolValues> samples_;
  std::vector<ProbeOutcome> seen_;
  /// Built from `samples_` when it is needed, and dropped when those grow.
  std::optional<FormulaFinder> finder_;
};

}  // namespace pt2opt
