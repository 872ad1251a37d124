#include <fmt/format.h>

#include "check/interface.h"
#include "cli/allocator.h"
#include "cli/operators.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "report/bench_report.h"
#include "report/json.h"
#include "run/inputs.h"
#include "run/signature.h"
#include "support/threads.h"
#include "target/target.h"

namespace pt2opt::cli {
namespace {

Batch firstOf(const std::vector<Batch>& batches) {
  if (batches.size() > 1) terminal::warn("timing only the first batch, " + batches.front().label);
  return batches.front();
}

Contender withOwnInputs(const Program& program, const std::string& path,
                        const std::string& inputs) {
  const auto warn = [&](const std::string& message) { terminal::warn(path + ": " + message); };
  const Batch batch = firstOf(inputs.empty() ? defaultBatches(program, libTorch(), false, warn)
                                             : batchesFrom(program, batchFilesIn({inputs})));
  return {program, path, within(path, batch.load), batch.label};
}

/// The inputs of `other` in the order and the dtypes of `program`; nothing if it does not take
/// them.
std::optional<Contender> withInputsOf(const Contender& other, const Program& program,
                                      const std::string& path) {
  const InterfaceMatch match(other.program, program, {.ignoresDType = true});
  if (!match.inputFault.empty()) return std::nullopt;
  std::vector<Datum> inputs(other.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[match.inputPlaces[i]] = other.inputs[i];
  inputs = inDTypesOf(program, std::move(inputs), libTorch());
  if (!accepts(program, inputs)) return std::nullopt;
  return Contender{program, path, std::move(inputs), other.inputsLabel};
}

/// Both get the same inputs if they can: those of the first, or else those of the second, which may
/// be the first with its sizes fixed.
std::vector<Contender> pairUp(const Program& a, const Program& b, const BenchFlags& flags) {
  const std::vector<std::string>& paths = flags.source.paths;
  const Contender first = withOwnInputs(a, paths[0], flags.inputs);
  if (const auto other = withInputsOf(first, b, paths[1])) return {first, *other};
  Contender second = withOwnInputs(b, paths[1], flags.inputs);
  second.inputsLabel += flags.inputs.empty() ? " of " + paths[1] : "";
  if (const auto other = withInputsOf(second, a, paths[0])) return {*other, second};
  terminal::warn(
      fmt::format("they take different inputs, so each is timed on its own: {} against {}",
                  describeInputs(a), describeInputs(b)));
  return {first, second};
}

/// As what is quantized for ExecuTorch does.
bool simulatesIntegers(const Program* program) {
  bool simulates = false;
  forEachNode(program->graph(), [&](const Node& call) {
    simulates |= has(call, Trait::Dequantizes) && atenName(call).empty();
  });
  return simulates;
}

}  // namespace

Exit bench(const BenchFlags& given) {
  BenchFlags flags = given;
  if (flags.source.paths.back().empty()) flags.source.paths.pop_back();
  setThreadLimit(flags.threads);
  keepFreedTensorMemory();
  preloadLibTorch();
  std::vector<Package>& packages = flags.source.load();
  const std::vector<const Program*> programs = flags.source.pick(packages);
  Outputs outputs(packages);
  if (!flags.inputs.empty()) outputs.willRead(flags.inputs);
  outputs.openReports(flags.reports);
  prepareOperators(flags.operators, programs);

  Benchmark benchmark = Benchmark::of(
      programs.size() == 2
          ? pairUp(*programs[0], *programs[1], flags)
          : std::vector{withOwnInputs(*programs[0], flags.source.paths[0], flags.inputs)},
      {flags.runs, flags.seconds}, libTorch(),
      [](size_t done, size_t total) { terminal::progress("bench", done, total); });
  benchmark.isSimulation = flags.target.empty() ? std::ranges::any_of(programs, simulatesIntegers)
                                                : !Target::named(flags.target)->isPyTorch;
  outputs.writeReports([&] { return toHtml(benchmark); }, [&] { return benchJson(benchmark); });
  outputs.commit();
  terminal::print(flags.json ? benchJson(benchmark) : toText(benchmark, terminal::isVerbose()));
  return Exit::Done;
}

}  // namespace pt2opt::cli
