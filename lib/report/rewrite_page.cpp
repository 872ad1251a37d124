// The HTML report of a rewrite.

#include <fmt/format.h>

#include <algorithm>

#include "check/comparison_text.h"
#include "report/accuracy_report.h"
#include "report/cost_report.h"
#include "report/page.h"
#include "report/report.h"
#include "report/table.h"
#include "report/trace_report.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Format = std::string (*)(int64_t);

void addVerdict(Page& page, const CheckVerdict& check, bool namesProgram) {
  const Comparison& comparison = check.comparison;
  const std::string subject = namesProgram ? "--check of '" + check.program + "'" : "--check";
  std::vector<std::string> caveats;
  if (comparison.calls == 0)
    return page.verdict(Page::Tone::Plain, subject + " had no step to compare", caveats);
  caveats.push_back(nanWarningOf(comparison));
  for (const Comparison::Skip& skip : comparison.skipped) {
    if (!skip.isUsual) caveats.push_back("skipped " + skip.text);
  }
  for (const std::string& text : comparison.unchecked) caveats.push_back("not checked: " + text);
  page.verdict(nanWarningOf(comparison).empty() ? Page::Tone::Good : Page::Tone::Plain,
               fmt::format("{} passed the {} test: {}", subject, check.test, verdictOf(comparison)),
               caveats);
}

Page::Figure change(std::string name, int64_t before, int64_t after, Format format) {
  return {std::move(name), format(before) + " \u2192 " + format(after),
          before == after ? "unchanged" : percentChange(before, after)};
}

Listing chart(std::string title, const Counts& before, const Counts& after, Format format) {
  std::map<std::string, std::pair<int64_t, int64_t>> both;
  for (const auto& [name, count] : before) both[name].first = count;
  for (const auto& [name, count] : after) both[name].second = count;
  Listing listing{std::move(title), {"", "before", "after"}, "lrr"};
  for (const auto& [name, counts] : both) {
    const auto [first, second] = counts;
    if (first == 0 && second == 0) continue;
    listing.rows.push_back({{name, format(first), format(second)},
                            {static_cast<double>(first), static_cast<double>(second)}});
  }
  listing.sortByBars();
  return listing;
}

Listing chartByModule(std::string title, const Report& report, int64_t Cost::Part::* figure,
                      Format format) {
  const auto countsOf = [&](const Cost& cost) {
    Counts counts;
    for (const auto& [pattern, part] : byModulePattern(cost)) counts[pattern] = part.*figure;
    return counts;
  };
  return chart(std::move(title), countsOf(report.costBefore), countsOf(report.costAfter), format);
}

Listing passesOf(const Report& report) {
  Listing listing{"Passes", {"", "runs", "ms", "calls", "bytes"}, "lrrrr"};
  for (const Log& log : report.logs) {
    for (const StageLog& stage : log.stages) {
      listing.rows.push_back(
          {{stage.name, std::to_string(stage.runs), fmt::format("{:.1f}", stage.seconds * 1000),
            withCommas(stage.change.calls), withCommas(stage.change.storedBytes)}});
    }
  }
  return listing;
}

std::string explanationOf(const Remark& remark) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> parts;
  const ReasonText& reason = describe(remark.reason);
  if (!reason.meaning.empty()) parts.emplace_back(reason.meaning);
  if (!remark.detail.empty()) parts.push_back(remark.detail);
  if (!remark.remedy().empty()) parts.push_back(fmt::format("to change it: {}", remark.remedy()));
  if (remark.sources && !remark.sources->empty()) {
    const size_t count = std::min(kMostShown, remark.sources->size());
    const std::vector<std::string> shown(remark.sources->begin(),
                                         remark.sources->begin() + static_cast<ptrdiff_t>(count));
    parts.push_back("from " + join(shown, ", ") + (count < remark.sources->size() ? ", ..." : ""));
  }
  return join(parts, "; ");
}

Listing remarksOf(const Report& report) {
  std::vector<const Remark*> remarks = report.remarks();
  std::ranges::stable_partition(
      remarks, [](const Remark* remark) { return remark->reason != Reason::None; });
  Listing listing{
      "Remarks", {"action", "reason", "pass", "node", "operator", "why", "source"}, "lllllll"};
  for (const Remark* remark : remarks) {
    listing.rows.push_back(
        {{remark->action, std::string(describe(remark->reason).code), remark->pass, remark->node,
          remark->op, explanationOf(*remark), remark->sourceLine}});
  }
  return listing;
}

}  // namespace

std::string toHtml(const Report& report) {
  Page page(report.input + (report.output.empty() ? "" : " \u2192 " + report.output));
  if (report.checks.empty())
    page.verdict(Page::Tone::Plain, "Not checked", {"--check compares the two programs"});
  for (const CheckVerdict& check : report.checks) {
    addVerdict(page, check, report.checks.size() > 1);
    page.listings({accuracyOf(check.comparison)});
  }
  for (const TargetReport& target : report.targets) addTarget(page, target);
  for (const Log& log : report.logs) {
    if (log.trace) addVerdict(page, *log.trace);
  }
  const Figures before = report.before();
  const Figures after = report.after();
  page.figures({change("Calls", before.calls, after.calls, withCommas),
                change("FLOPs", report.costBefore.flops, report.costAfter.flops, formatFlops),
                change("Stored bytes", before.storedBytes, after.storedBytes, formatSize),
                change("Peak of activations", report.costBefore.peakActivationBytes,
                       report.costAfter.peakActivationBytes, formatSize)});
  for (const std::string& note : report.notes()) page.paragraph(note);
  page.paragraph(parameterText(report));
  for (const std::string& gap : report.costAfter.uncounted) page.paragraph("Not counted: " + gap);
  for (const Log& log : report.logs) {
    for (const auto& search : log.searches) addSearch(page, *search);
    if (log.layerErrors) addErrors(page, *log.layerErrors);
  }
  page.listings({chartByModule("FLOPs by module", report, &Cost::Part::flops, formatFlops),
                 chartByModule("Bytes by module", report, &Cost::Part::stateBytes, formatSize),
                 chart("Calls by operator", report.censusBefore.operators,
                       report.censusAfter.operators, withCommas),
                 chart("Bytes by dtype", report.censusBefore.bytesByDType,
                       report.censusAfter.bytesByDType, formatSize),
                 passesOf(report)});
  for (const Log& log : report.logs) {
    if (log.trace) addFindings(page, *log.trace);
  }
  page.searchable(remarksOf(report));
  return page.finish();
}

}  // namespace pt2opt
