#include "cli/verify.h"

#include "cli/operators.h"
#include "cli/terminal.h"
#include "support/threads.h"

namespace pt2opt::cli {

Tolerance toleranceOf(const CheckFlags& flags, Tolerance fallback) {
  return flags.rtol || flags.atol ? Tolerance{flags.rtol.value_or(0), flags.atol.value_or(0)}
                                  : fallback;
}

std::vector<Batch> defaultBatchesOf(const NamedProgram& named) {
  return defaultBatches(named.program, libTorch(), true, [&](const std::string& message) {
    terminal::warn(named.label + ": " + message);
  });
}

Exit verify(const VerifyFlags& flags) {
  setThreadLimit(flags.threads);
  preloadLibTorch();
  const auto [a, b] = flags.source.loadPair();
  prepareOperators(flags.operators, {a, b});
  const NamedProgram first{*a, flags.source.paths[0]};
  const std::vector<std::string>& paths = flags.comparison.inputs;
  const Comparison comparison = compare(
      first, {*b, flags.source.paths[1]},
      paths.empty() ? defaultBatchesOf(first) : batchesFrom(*a, paths),
      toleranceOf(flags.comparison), {flags.operators.stubbed, flags.operators.pure}, libTorch());
  terminal::print(flags.json ? toJson(comparison) : toText(comparison));
  return comparison.isEqual() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
