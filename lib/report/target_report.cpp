#include "report/target_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "report/cost_report.h"
#include "report/page.h"
#include "report/table.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// "at model.py:12: return x.sort() ('sort', 'sort_1')".
std::string whereIs(const std::vector<Site>& calls) {
  if (calls.empty()) return "";
  std::vector<std::string> names;
  for (const Site& call : calls) names.push_back(call.name);
  const std::string& source = calls.front().sourceLine;
  return source.empty() ? "at " + listSome(names)
                        : fmt::format("at {} ({})", source, listSome(names));
}

std::vector<std::string> detailsOf(const Finding& finding, const TargetReport& report) {
  std::vector<std::string> lines = {whereIs(finding.calls)};
  if (finding.remedy) lines.push_back("remedy: " + report.commandFor(finding.remedy));
  lines.push_back(finding.advice);
  std::erase(lines, "");
  return lines;
}

std::string headlineOf(const Finding& finding) {
  return fmt::format("{}: {} [{}]", nameOf(finding.severity), finding.message, finding.kind);
}

Listing outsideOf(const Assessment& assessment) {
  Listing listing{
      "Outside the delegate", {"outside the delegate", "calls", "work", "FLOPs", "why"}, "lrrrl"};
  for (const OutsideCalls& group : assessment.outside) {
    listing.rows.push_back({{group.calls.front().op, withCommas(std::ssize(group.calls)),
                             percentOf(group.shareOfWork, 1),
                             group.flops > 0 ? formatFlops(group.flops) : "", group.reason},
                            {group.shareOfWork},
                            group.flops > 0});
  }
  return listing;
}

Listing callsOutsideOf(const Assessment& assessment) {
  Listing listing{
      "Calls outside the delegate", {"operator", "call", "module", "why", "source"}, "lllll"};
  for (const OutsideCalls& group : assessment.outside) {
    for (const Site& call : group.calls) {
      listing.rows.push_back(
          {.cells = {call.op, call.name, call.module, group.reason, call.sourceLine},
           .isAlarming = group.flops > 0});
    }
  }
  return listing;
}

std::string commandLine(const TargetReport& report, const Remedy& remedy, bool namesTarget) {
  const std::string target(report.assessment.target->name);
  std::filesystem::path output = report.source.front();
  output.replace_filename(output.stem().string() + "_" + target + ".pt2");
  std::vector<std::string> words = {"pt2opt", "rewrite"};
  words.insert(words.end(), report.source.begin(), report.source.end());
  words.insert(words.end(),
               {"-o", output.string(), "-p", remedy ? join(remedy.passes, ",") : "none"});
  if (namesTarget) words.insert(words.end(), {"--for", target});
  // The default allows this much.
  constexpr int64_t kMebibyte = int64_t{1} << 20;
  if (remedy.growth > kMebibyte)
    words.insert(words.end(),
                 {"--max-growth", fmt::format("{}MiB", (remedy.growth / kMebibyte) + 1)});
  std::ranges::transform(words, words.begin(), shellWord);
  return join(words, " ");
}

}  // namespace

std::string TargetReport::commandFor(const Remedy& remedy) const {
  return remedy ? commandLine(*this, remedy, false) : "";
}

std::string TargetReport::commandForAll() const {
  std::set<std::string> passes;
  Remedy all;
  for (const Finding& finding : assessment.findings) {
    passes.insert(finding.remedy.passes.begin(), finding.remedy.passes.end());
    all.growth = std::max(all.growth, finding.remedy.growth);
  }
  if (passes.size() < 2) return "";
  // `--for` would write nothing while a fault without a remedy is left.
  const bool curesAll = std::ranges::all_of(assessment.findings, [](const Finding& finding) {
    return finding.remedy || finding.severity == Severity::Slow;
  });
  for (const std::string_view name :
       {"move-to-device", "eval", "specialize", "narrow", "fold-batch-norm", "legalize"}) {
    for (const std::string& pass : passes) {
      if (pass.starts_with(name) && (name != "legalize" || !curesAll)) all.passes.push_back(pass);
    }
  }
  return commandLine(*this, all, curesAll);
}

std::string headlineOf(const Assessment& assessment) {
  return fmt::format("for {}{}: {}", assessment.target->name,
                     assessment.factsFrom.empty() ? "" : ", as measured in " + assessment.factsFrom,
                     assessment.verdict());
}

std::string delegationOf(const Assessment& assessment) {
  const std::string_view delegate = assessment.target->delegate.name;
  if (delegate.empty()) return "";
  if (assessment.pieces == 0) return fmt::format("{} takes nothing", delegate);
  const std::string pieces = "about " + counted(assessment.pieces, "piece");
  return assessment.delegatedFlops ? fmt::format("{} takes {} of the FLOPs, in {}", delegate,
                                                 percentOf(*assessment.delegatedFlops, 1), pieces)
                                   : fmt::format("{} takes {}", delegate, pieces);
}

std::string findingsText(const TargetReport& report) {
  std::string text;
  for (const Finding& finding : report.assessment.findings) {
    text += "\n" + printable(headlineOf(finding)) + "\n";
    for (const std::string& line : detailsOf(finding, report))
      text += "  " + printable(line) + "\n";
  }
  for (const Unjudged& gap : report.assessment.unjudged)
    text += fmt::format("\ncannot tell: {}\n  {}\n", printable(gap.message),
                        printable(whereIs(gap.calls)));
  if (const std::string all = report.commandForAll(); !all.empty())
    text += "\nall remedies at once: " + printable(all) + "\n";
  return text;
}

std::string toText(const TargetReport& report, bool isWhole) {
  const Assessment& assessment = report.assessment;
  const std::string delegation = delegationOf(assessment);
  return printable(report.source.front() + " " + headlineOf(assessment)) + "\n" +
         (delegation.empty() ? "" : delegation + "\n") + findingsText(report) +
         toText(outsideOf(assessment), isWhole);
}

void addTarget(Page& page, const TargetReport& report) {
  using enum Page::Tone;
  const Assessment& assessment = report.assessment;
  const std::string all = report.commandForAll();
  page.verdict(assessment.hasFault()            ? Bad
               : assessment.verdict() == "fine" ? Good
                                                : Plain,
               fmt::format("'{}' {}", assessment.program, headlineOf(assessment)),
               {delegationOf(assessment), all.empty() ? "" : "all remedies at once: " + all});
  for (const Finding& finding : assessment.findings)
    page.verdict(finding.severity == Severity::Slow ? Plain : Bad, headlineOf(finding),
                 detailsOf(finding, report));
  for (const Unjudged& gap : assessment.unjudged)
    page.verdict(Plain, "cannot tell: " + gap.message, {whereIs(gap.calls)});
  page.listings({outsideOf(assessment)});
  page.searchable(callsOutsideOf(assessment));
}

}  // namespace pt2opt
