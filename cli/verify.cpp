#include <algorithm>

#include "check/check.h"
#include "check/comparison_text.h"
#include "cli/commands.h"
#include "cli/operators.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "report/accuracy_report.h"
#include "report/json.h"
#include "support/threads.h"

namespace pt2opt::cli {

Exit verify(const VerifyFlags& flags) {
  setThreadLimit(flags.threads);
  preloadLibTorch();
  std::vector<Package>& packages = flags.source.load();
  const auto [a, b] = flags.source.pickPair(packages);
  const std::vector<GivenBatch> given = batchFilesIn(flags.comparison.inputs);
  Outputs outputs(packages);
  for (const GivenBatch& batch : given) outputs.willRead(batch.label);
  outputs.openReports(flags.reports);
  prepareOperators(flags.operators, {a, b});

  const NamedProgram first{*a, flags.source.paths[0]};
  const NamedProgram second{*b, flags.source.paths[1]};
  Tolerance tolerance = toleranceOf(flags.comparison);
  tolerance.ignoresDType = flags.ignoreDType;
  std::vector<Batch> batches =
      given.empty() ? batchesForChecking(first, outputs) : batchesFrom(*a, given);
  const Comparison comparison =
      compare(first, second, batches, tolerance, {flags.operators.stubbed, flags.operators.pure},
              libTorch());
  std::optional<LayerErrors> errors;
  if ((flags.layers || !flags.reports.empty()) && comparison.calls > 0) {
    // Errors on the sample inputs tell more than those on made-up ones would.
    if (given.empty()) batches.resize(1);
    errors = LayerErrors::of(*a, *b, batches, libTorch());
  }
  const LayerErrors* layers = errors ? &*errors : nullptr;
  outputs.writeReports(
      [&] { return toHtml(first.label + " against " + second.label, comparison, layers); },
      [&] { return verifyJson(comparison, layers); });
  outputs.commit();
  warnOfNan(comparison);
  terminal::print(flags.json
                      ? verifyJson(comparison, layers)
                      : (errors && flags.layers ? toText(*errors) : "") + toText(comparison));
  return comparison.isEqual() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
