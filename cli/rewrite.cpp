#include <fmt/format.h>

#include <algorithm>

#include "check/check.h"
#include "check/comparison_text.h"
#include "cli/operators.h"
#include "cli/outputs.h"
#include "cli/pipeline_file.h"
#include "cli/snapshot.h"
#include "cli/target.h"
#include "cli/terminal.h"
#include "ir/names.h"
#include "ir/printer.h"
#include "pass/runner.h"
#include "passes/passes.h"
#include "report/json.h"
#include "report/report.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/threads.h"

namespace pt2opt::cli {
namespace {

/// The passes that the flags name, after those of `first`.
Pipeline passesOf(const RewriteFlags& flags, const PassTable& table, std::string_view first = {}) {
  Pipeline pipeline(table);
  if (!flags.target.empty()) pipeline.aimAt(*Target::named(flags.target));
  if (!first.empty()) pipeline.append(first);
  if (flags.pipelineFile.empty()) {
    pipeline.append(flags.passes.empty() ? "default" : join(flags.passes, ","));
  } else {
    within(flags.pipelineFile,
           [&] { appendPipelineFile(pipeline, JsonText::of(*File::open(flags.pipelineFile))); });
  }
  if (!flags.target.empty()) pipeline.append("legalize");
  return pipeline;
}

Pipeline pipelineOf(const RewriteFlags& flags, const PassTable& table) {
  Pipeline pipeline = passesOf(flags, table);
  const auto takesStateDicts = [&] {
    return pipeline.fillIn("file", flags.stateDicts, "set-weights");
  };
  if (!flags.stateDicts.empty() && !takesStateDicts()) {
    pipeline = passesOf(flags, table, "set-weights");
    takesStateDicts();
  }
  return pipeline;
}

void addTo(Census& total, Cost& cost, const Program& program) {
  cost.include(Cost::of(program));
  const Census census = Census::of(program);
  for (const auto& [op, count] : census.operators) total.operators[op] += count;
  for (const auto& [dtype, bytes] : census.bytesByDType) total.bytesByDType[dtype] += bytes;
}

void tell(const CheckVerdict& verdict) {
  const Comparison& comparison = verdict.comparison;
  const std::string test = fmt::format("check: by the {} test\n", verdict.test);
  if (!verdict.hasPassed()) {
    terminal::inform(test + toText(comparison), true);
    return terminal::fail(fmt::format("--check: {} behaves differently, so nothing was written",
                                      verdict.failedProgram),
                          verdict.hint);
  }
  if (comparison.calls == 0)
    return terminal::inform(
        "check: nothing to compare, since each step is meant to change the results\n");
  terminal::inform(test);
  if (verdict.hasSeededWeights)
    terminal::inform("check: with seeded values for the weights that have none\n");
  for (const Comparison::Skip& skip : comparison.skipped) {
    if (!skip.isUsual) terminal::warn("--check skipped " + skip.text);
  }
  warnOfNan(comparison);
  terminal::inform(terminal::isVerbose()
                       ? toText(comparison)
                       : figuresOf(comparison) + "check: " + verdictOf(comparison) + "\n");
}

/// One run of the command. No file appears until all of them are written.
class Rewrite final : public Outputs {
 public:
  explicit Rewrite(const RewriteFlags& flags)
      : flags_(flags), table_(builtinPasses()), pipeline_(pipelineOf(flags, table_)) {
    if (flags.output.empty() && !flags.dryRun)
      throw usageError("there is no output", "name one with -o, or pass --dry-run");
    if (!flags.calibration.empty()) {
      calibrates_ = pipeline_.fillIn("inputs", flags.calibration);
      if (!calibrates_ && !(flags.check && flags.comparison.inputs.empty()))
        terminal::warn("no pass takes the batches to calibrate on, and no check runs on them");
    }
    for (const std::string& name : flags.printAfter) {
      if (table_.findPipeline(name) != nullptr) {
        throw usageError("--print-after " + name + ": is a pipeline",
                         "name one of its passes, or 'all'");
      }
      if (lowercase(name) != "all" && table_.findPass(name) == nullptr) table_.refuse(name);
    }
    settings_.protection = {flags.freeze == "all"       ? Freeze::All
                            : flags.freeze == "buffers" ? Freeze::Buffers
                                                        : Freeze::Constants,
                            flags.skip, flags.operators.pure};
    if (!flags.maxGrowth.empty())
      settings_.maxGrowth = within("--max-growth", [&] { return parseSize(flags.maxGrowth); });
    settings_.liftsAtEnd = !flags.output.empty() && Destination::isArchive(flags.output);
    settings_.listener = this;
    settings_.keepsSteps = flags.check;
  }

  Exit run() {
    setThreadLimit(flags_.threads);
    const bool mayCompute = flags_.check || !pipeline_.groups().empty();
    const bool isLoading = mayCompute && preloadLibTorch();
    package_ = &flags_.source.load().front();
    openOutputs();
    if (flags_.upgrade) within(input(), [&] { upgrade(*package_); });
    const std::vector<Program*> programs = choosePrograms();
    Package* original = flags_.check ? &flags_.source.load(false).front() : nullptr;
    if (destination_ && isLoading)
      destination_->copyAhead(*package_, [] { return preloadLibTorch(); });
    if (mayCompute) prepareOperators(flags_.operators, {programs.begin(), programs.end()});

    bool changed = false;
    for (Program* program : programs) {
      const auto before = flags_.exitCode ? std::make_unique<Snapshot>(*program) : nullptr;
      runPasses(*program);
      if ((!flags_.target.empty() && !suitsTarget(*program)) ||
          (original != nullptr && !passesCheck(original->select(program->name), *program))) {
        if (flags_.json) terminal::print(reportJson(report_));
        return Exit::Differs;
      }
      changed = changed || (before && report_.logs.back().changed() && !before->matches(*program));
    }
    const auto isCompiled = [](const auto& file) {
      return file.first.starts_with("data/aotinductor/");
    };
    if (std::ranges::any_of(package_->files, isCompiled)) {
      terminal::warn(input() +
                     ": its compiled AOTInductor copies are passed on as they are, not rewritten");
    }
    write();
    summarize();
    if (changed) terminal::inform("--exit-code: changed by " + changingPasses() + "\n");
    return changed ? Exit::Differs : Exit::Done;
  }

 private:
  const std::string& input() const { return flags_.source.paths.front(); }
  bool reports() const { return flags_.json || !flags_.reports.empty(); }

  std::vector<GivenBatch> batchesToCheck() const {
    const std::vector<std::string>& own = flags_.comparison.inputs;
    return batchFilesIn(own.empty() ? flags_.calibration : own);
  }

  void openOutputs() {
    read = package_->paths;
    if (package_->programs.size() > 1) clashHint = "choose one program with --program";
    if (!flags_.dryRun) {
      destination_.emplace(flags_.output, flags_.weightsOut);
      destination_->checkAgainst(*package_);
      written = destination_->paths();
      settings_.scratchFolder = destination_->folder();
    }
    if (!flags_.pipelineFile.empty()) willRead(flags_.pipelineFile);
    for (const GivenBatch& batch : batchesToCheck()) willRead(batch.label);
    for (const std::string& path : flags_.operators.libraries) willRead(path);
    openReports(flags_.reports);
  }

  std::vector<Program*> choosePrograms() {
    const bool isPicked = !flags_.source.program.empty();
    if (isPicked && !flags_.output.empty() && !Destination::isArchive(flags_.output)) {
      std::vector<Program> only;
      only.push_back(std::move(package_->select(flags_.source.program)));
      package_->programs = std::move(only);
    }
    if (isPicked) return {&package_->select(flags_.source.program)};
    std::vector<Program*> all;
    for (Program& program : package_->programs) all.push_back(&program);
    return all;
  }

  void runPasses(Program& program) {
    for (const std::string& glob : idleGlobs(flags_.skip, program))
      terminal::warn(fmt::format("--skip {} matches nothing in '{}'", glob, program.name));
    if (reports()) addTo(report_.censusBefore, report_.costBefore, program);
    report_.logs.push_back(
        within(input(), [&] { return pt2opt::run(pipeline_, program, settings_); }));
    if (reports()) addTo(report_.censusAfter, report_.costAfter, program);
  }

  bool suitsTarget(const Program& program) {
    TargetReport& target = report_.targets.emplace_back(reportOnRewritten(
        program, *Target::named(flags_.target), flags_.source, flags_.dryRun ? "" : flags_.output));
    const Assessment& assessment = target.assessment;
    if (!assessment.hasFault()) return true;
    terminal::inform(findingsText(target) + "\n", true);
    terminal::fail(fmt::format("--for {}: '{}' would {} there, so nothing was written",
                               flags_.target, program.name,
                               assessment.verdict() == "wrong" ? "be wrong" : "fail"));
    return false;
  }

  bool passesCheck(const Program& original, const Program& program) {
    if (flags_.comparison.inputs.empty() && calibrates_)
      terminal::inform("check: on the batches that calibrated, which may flatter the result\n");
    const CheckOptions options{batchesToCheck(),
                               flags_.comparison,
                               {flags_.operators.stubbed, flags_.operators.pure},
                               input(),
                               this};
    tell(report_.checks.emplace_back(
        within("--check", [&] { return check(original, program, report_.logs.back(), options); })));
    return report_.checks.back().hasPassed();
  }

  void write() {
    if (destination_) destination_->write(*package_);
    report_.input = input();
    report_.output = flags_.dryRun ? "" : flags_.output;
    writeReports([&] { return toHtml(report_); }, [&] { return reportJson(report_); });
    if (destination_) destination_->commit();
    commit();
  }

  void summarize() const {
    if (flags_.json) terminal::print(reportJson(report_));
    if (terminal::isVerbose()) std::ranges::for_each(explanations(report_), terminal::note);
    if (flags_.timing) terminal::inform(timingText(report_), true);
    terminal::inform(toText(report_));
    for (const TargetReport& target : report_.targets) {
      const std::string delegation = delegationOf(target.assessment);
      terminal::inform(headlineOf(target.assessment) +
                       (delegation.empty() ? "" : "; " + delegation) + "\n" + findingsText(target));
    }
  }

  std::string changingPasses() const {
    std::vector<std::string> names;
    for (const Log& log : report_.logs) {
      for (const StageLog& stage : log.stages) {
        if (stage.changed && std::ranges::count(names, stage.name) == 0)
          names.push_back(stage.name);
      }
    }
    return join(names, ", ");
  }

  bool wantsLayerErrors() const override { return reports(); }

  void show(const std::string& text) override {
    flags_.json ? terminal::inform(text, true) : terminal::print(text);
  }

  void afterPass(const Pass& pass, const Program& program, bool changed) override {
    const auto names = [&](const std::string& name) {
      return isOneOf(canonicalName(name), {"all", pass.name});
    };
    // A pass that a pipeline repeats to no effect is printed once.
    if (std::ranges::none_of(flags_.printAfter, names) ||
        (!printed_.emplace(&program, &pass).second && !changed)) {
      return;
    }
    terminal::inform(
        fmt::format("# after {}{}\n{}\n", pass.name, changed ? "" : " (no change)", print(program)),
        true);
  }

  const RewriteFlags& flags_;
  PassTable table_;
  Pipeline pipeline_;
  bool calibrates_ = false;
  RunSettings settings_;
  Package* package_ = nullptr;
  Report report_;
  std::optional<Destination> destination_;
  std::set<std::pair<const Program*, const Pass*>> printed_;
};

}  // namespace

Exit rewrite(const RewriteFlags& flags) { return Rewrite(flags).run(); }

}  // namespace pt2opt::cli
