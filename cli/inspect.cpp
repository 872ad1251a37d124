#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/target.h"
#include "cli/terminal.h"
#include "ir/names.h"
#include "report/cost_report.h"
#include "report/dot.h"
#include "report/json.h"
#include "report/neighbourhood.h"
#include "report/summary.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

Summary summaryOf(const Package& package, const Program& program) {
  Summary summary(program);
  summary.path = package.paths.front();
  summary.layout = package.isJson ? "json" : package.isText ? "text" : nameOf(package.layout);
  for (const Program& one : package.programs) summary.programs.push_back(one.name);
  for (const auto& [path, content] : package.files) summary.otherFiles.push_back(path);
  return summary;
}

std::string describe(const Package& package, const Program& program, const Cost* cost,
                     const TargetReport* target, const InspectFlags& flags) {
  if (flags.graph || flags.dot || !flags.nodes.empty()) {
    PrintOptions options;
    if (!flags.nodes.empty()) options = {neighbourhood(program, flags.nodes, flags.depth), true};
    return flags.dot ? toDot(program, options, target != nullptr ? &target->assessment : nullptr)
                     : print(program, options);
  }
  if (flags.json) return inspectJson(summaryOf(package, program), cost, target);
  if (cost == nullptr && target == nullptr) return toText(summaryOf(package, program));
  return (target != nullptr ? toText(*target, terminal::isVerbose()) : "") +
         (target != nullptr && cost != nullptr ? "\n" : "") +
         (cost != nullptr ? toText(*cost, terminal::isVerbose()) : "");
}

/// Says whether the program calls a forbidden operator, and where.
bool reportForbidden(const std::string& path, const Program& program,
                     const std::vector<std::string>& globs) {
  std::map<std::string, std::vector<const Node*>> callers;
  forEachNode(program.graph(), [&](const Node& node) {
    const auto isBareName = [&](const std::string& glob) {
      return node.family().ends_with("." + glob);
    };
    if (matchesOperator(globs, node) || std::ranges::any_of(globs, isBareName))
      callers[node.op()].push_back(&node);
  });
  for (const auto& [op, nodes] : callers) {
    const std::string source = nodes.front()->metadata().sourceLine();
    terminal::fail(fmt::format("{}: {} of {}, the first is '{}'", path,
                               counted(nodes.size(), "call"), op, nodes.front()->name()),
                   source.empty() ? "" : "at " + source);
  }
  return !callers.empty();
}

/// Gives the verdict on a program that is not shown. Returns whether it is wrong or fails.
bool reportOtherProgram(const Program& program, const Target& target) {
  const Assessment assessment = Assessment::of(program, target);
  terminal::warn(fmt::format("the file also has '{}', {}; --program shows why", program.name,
                             headlineOf(assessment)));
  return assessment.hasFault();
}

}  // namespace

Exit inspect(const InspectFlags& flags) {
  std::vector<Package>& packages = flags.source.load();
  Package& package = packages.front();
  Outputs outputs(packages);
  outputs.openReports(flags.reports);
  const bool isPicked = !flags.source.program.empty();
  const bool hasModel = std::ranges::count(package.programs, "model", &Program::name) > 0;
  const Program& shown =
      isPicked || hasModel ? package.select(flags.source.program) : package.programs.front();
  if (flags.cost && !isPicked && package.programs.size() > 1)
    terminal::warn(
        fmt::format("the cost is that of '{}' alone; --program picks another", shown.name));
  const bool showsCost = flags.cost || !flags.reports.empty();
  Cost cost = showsCost ? Cost::of(shown) : Cost();
  std::optional<TargetReport> report;
  if (!flags.target.empty()) report = reportOn(shown, *Target::named(flags.target), flags.source);
  if (showsCost && report && report->assessment.target->needsIntegers())
    cost.addPeakInIntegers(shown);
  const TargetReport* target = report ? &*report : nullptr;
  const std::string text = describe(package, shown, flags.cost ? &cost : nullptr, target, flags);
  outputs.writeReports([&] { return toHtml(summaryOf(package, shown), cost, target); },
                       [&] { return inspectJson(summaryOf(package, shown), &cost, target); });
  outputs.commit();
  terminal::print(text);
  bool fails = report && report->assessment.hasFault();
  for (const Program& program : package.programs) {
    if (!isPicked || &program == &shown)
      fails |= reportForbidden(package.paths.front(), program, flags.failOnOp);
    if (!isPicked && &program != &shown && report)
      fails |= reportOtherProgram(program, *report->assessment.target);
  }
  return fails ? Exit::Differs : Exit::Done;
}

}  // namespace pt2opt::cli
