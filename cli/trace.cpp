#include "measure/trace.h"

#include <fmt/format.h>

#include "cli/allocator.h"
#include "cli/operators.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "measure/trace_text.h"
#include "passes/passes.h"
#include "report/json.h"
#include "report/trace_report.h"
#include "support/threads.h"

namespace pt2opt::cli {
namespace {

/// The command prints the findings itself, since they may be wanted as JSON.
class TraceOutputs final : public Outputs {
 public:
  using Outputs::Outputs;
  void show(const std::string& /*text*/) override {}
};

/// A gate must not pass on what it has not seen.
void requireAllResults(const Trace& found) {
  if (found.batches == 0) {
    throw inputError("--fail-on-nan: the program fails on generated inputs",
                     "give it real ones with --inputs");
  }
  if (!found.obstacle.empty()) {
    throw inputError("--fail-on-nan: not every call could be run, since " + found.obstacle);
  }
}

}  // namespace

Exit trace(const TraceFlags& flags) {
  const PassTable table = builtinPasses();
  Pipeline::Settings settings;
  for (const auto& [option, values] : flags.options) {
    for (const std::string& value : values) settings.emplace_back(option, value);
  }
  Pipeline pipeline(table);
  pipeline.append("trace", settings);
  setThreadLimit(flags.threads);
  keepFreedTensorMemory();
  preloadLibTorch();
  std::vector<Package>& packages = flags.source.load();
  Program& program = packages.front().select(flags.source.program);
  const std::string& path = flags.source.paths.front();
  TraceOutputs outputs(packages);
  outputs.openReports(flags.reports);
  prepareOperators(flags.operators, {&program});

  const Log log = within(
      path, [&] { return run(pipeline, program, {.liftsAtEnd = false, .listener = &outputs}); });
  const Trace& found = *log.trace;
  const bool fails = flags.failOnNan && found.hasSpoiledResult();
  if (flags.failOnNan && !fails) within(path, [&] { requireAllResults(found); });
  outputs.writeReports([&] { return toHtml(found, path); }, [&] { return findingsJson(found); });
  outputs.commit();
  terminal::print(flags.json ? findingsJson(found) : toText(found, terminal::isVerbose()));
  if (!fails) return Exit::Done;
  const Culprit& first = found.culprits.front();
  terminal::fail(fmt::format("{} on {}", toString(first), first.batch),
                 first.site.sourceLine.empty() ? "" : "at " + first.site.sourceLine);
  return Exit::Differs;
}

}  // namespace pt2opt::cli
