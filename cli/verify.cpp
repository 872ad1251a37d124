#include "check/check.h"
#include "check/comparison_text.h"
#include "cli/commands.h"
#include "cli/operators.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "support/threads.h"

namespace pt2opt::cli {

Exit verify(const VerifyFlags& flags) {
  setThreadLimit(flags.threads);
  preloadLibTorch();
  const auto [a, b] = flags.source.loadPair();
  prepareOperators(flags.operators, {a, b});
  const NamedProgram first{*a, flags.source.paths[0]};
  const std::vector<std::string>& paths = flags.comparison.inputs;
  Tolerance tolerance = toleranceOf(flags.comparison);
  tolerance.ignoresDType = flags.ignoreDType;
  Outputs listener;
  const Comparison comparison = compare(
      first, {*b, flags.source.paths[1]},
      paths.empty() ? batchesForChecking(first, listener) : batchesFrom(*a, batchFilesIn(paths)),
      tolerance, {flags.operators.stubbed, flags.operators.pure}, libTorch());
  warnOfNan(comparison);
  terminal::print(flags.json ? toJson(comparison) : toText(comparison));
  return comparison.isEqual() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
