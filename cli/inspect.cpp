#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/outputs.h"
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
                     const InspectFlags& flags) {
  if (flags.graph || flags.dot || !flags.nodes.empty()) {
    PrintOptions options;
    if (!flags.nodes.empty()) options = {neighbourhood(program, flags.nodes, flags.depth), true};
    return flags.dot ? toDot(program, options) : print(program, options);
  }
  if (flags.json) return inspectJson(summaryOf(package, program), cost);
  return cost != nullptr ? toText(*cost, terminal::isVerbose())
                         : toText(summaryOf(package, program));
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
  const Cost cost = flags.cost || !flags.reports.empty() ? Cost::of(shown) : Cost();
  const std::string text = describe(package, shown, flags.cost ? &cost : nullptr, flags);
  outputs.writeReports([&] { return toHtml(summaryOf(package, shown), cost); },
                       [&] { return inspectJson(summaryOf(package, shown), &cost); });
  outputs.commit();
  terminal::print(text);
  bool isForbidden = false;
  for (const Program& program : package.programs) {
    if (!isPicked || &program == &shown)
      isForbidden |= reportForbidden(package.paths.front(), program, flags.failOnOp);
  }
  return isForbidden ? Exit::Differs : Exit::Done;
}

}  // namespace pt2opt::cli
