#include "cli/verify.h"

#include "cli/operators.h"
#include "cli/terminal.h"
#include "support/threads.h"

namespace pt2opt::cli {

std::vector<Batch> defaultBatchesOf(const NamedProgram& named) {
  return defaultBatches(named.program, libTorch(), true, [&](const std::string& message) {
    terminal::warn(named.label + ": " + message);
  });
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
  const Tolerance tolerance{flags.comparison.rtol.value_or(0), flags.comparison.atol.value_or(0),
                            flags.comparison.minCosine, flags.ignoreDType};
  const Comparison comparison =
      compare(first, {*b, flags.source.paths[1]},
              paths.empty() ? defaultBatchesOf(first) : batchesFrom(*a, paths), tolerance,
              {flags.operators.stubbed, flags.operators.pure}, libTorch());
  warnOfNan(comparison);
  terminal::print(flags.json ? toJson(comparison) : toText(comparison));
  return comparison.isEqual() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
