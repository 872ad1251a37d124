#include "cli/verify.h"

#include "cli/operators.h"
#include "cli/terminal.h"
#include "support/threads.h"

namespace pt2opt::cli {

Comparison compare(const NamedProgram& a, const NamedProgram& b, const CheckFlags& flags,
                   const OperatorFlags& operators, Tolerance fallback) {
  const Tolerance tolerance = flags.rtol || flags.atol
                                  ? Tolerance{flags.rtol.value_or(0), flags.atol.value_or(0)}
                                  : fallback;
  const auto warn = [&](const std::string& message) { terminal::warn(a.label + ": " + message); };
  const std::vector<Batch> batches = flags.inputs.empty()
                                         ? defaultBatches(a.program, libTorch(), true, warn)
                                         : batchesFrom(a.program, flags.inputs);
  return compare(a, b, batches, tolerance, {operators.stubbed, operators.pure}, libTorch());
}

Exit verify(const VerifyFlags& flags) {
  setThreadLimit(flags.threads);
  preloadLibTorch();
  const auto [a, b] = flags.source.loadPair();
  prepareOperators(flags.operators, {a, b});
  const Comparison comparison = compare({*a, flags.source.paths[0]}, {*b, flags.source.paths[1]},
                                        flags.comparison, flags.operators);
  terminal::print(flags.json ? toJson(comparison) : toText(comparison));
  return comparison.isEqual() ? Exit::Done : Exit::Differs;
}

}  // namespace pt2opt::cli
