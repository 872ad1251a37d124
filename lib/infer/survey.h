#pragma once

#include <optional>
#include <vector>

#include "infer/formulas.h"
#include "infer/probe.h"
#include "infer/samples.h"

namespace pt2opt {

/// What one call gives at samples of its symbols, and the formulas that explain it.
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
  /// A sample that was not tried yet, and at which the formulas differ. One that `onlyAtSteps` of
  /// the first formula rules out about half of the quotients.
  std::optional<SymbolValues> tieBreaker(const std::vector<SymInt>& formulas,
                                         bool onlyAtSteps) const;

  const Node& call_;
  const OperatorSchema& schema_;
  const SampleSpace& space_;
  ProbeOptions options_;
  Backend& backend_;
  std::vector<SymInt> scope_;
  std::vector<SymbolValues> tried_;
  /// Those that the operator took, with what it gave.
  std::vector<SymbolValues> samples_;
  std::vector<ProbeOutcome> seen_;
  /// For the samples so far.
  std::optional<FormulaFinder> finder_;
};

}  // namespace pt2opt
