#include "cli/verify.h"

#include "cli/operators.h"
#include "cli/strictness.h"
#include "cli/terminal.h"
#include "measure/large_sizes.h"
#include "support/threads.h"

namespace pt2opt::cli {

std::vector<Batch> defaultBatchesOf(const NamedProgram& named) {
  const auto warn = [&](const std::string& message) {
    terminal::warn(named.label + ": " + message);
  };
  return defaultBatches(named.program, libTorch(), true, warn, largeSizes(named.program));
}

void warnOfNan(const Comparison& comparison) {
  if (const std::string warning = nanWarningOf(comparison); !warning.empty())
    terminal::warn(warning);
}

Exit verify(const VerifyFlags& flags) {
  setThreadLimit(flags.threads);
  preloadLibTorch();
  const auto [a, b] = flags.source.loadPair();
  prepareOperators(flags.operators, {a, b});
  const NamedProgram first{*a, flags.source.paths[0]};
  const std::vector<std::string>& paths = flags.comparison.inputs;
  Tolerance tolerance = toleranceOf(flags.comparison);
  tolerance.ignoresDType = flags.ignoreDType;
  const Comparison comparison =
      compare(first, {*b, flags.source.paths[1]},
              paths.empty() ? defaultBatchesOf(first) : batchesFrom(*a, paths), tolerance,
              {flags.operators.stubbed, flags.operators.pure}, libTorch());
  warnOfNan(comparison);
  terminal::print(flags.json ? toJson(comparison) : toText(comparison));
  return comparison.isEqual() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
