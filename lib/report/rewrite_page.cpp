#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "report/report.h"
#include "report/table.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>pt2opt report</title>
<style>
:root { color-scheme: light dark; --before: #9aa5b1; --after: #2f7ed8; --alarm: #d9480f; --rule: #8884; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; } h2 { font-size: 1.05rem; margin: 1.6rem 0 .5rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .15rem .5rem; border-bottom: 1px solid var(--rule); vertical-align: top; }
.n { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.code { font: 12px/1.7 ui-monospace, monospace; overflow-wrap: anywhere; } .word { white-space: nowrap; }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(26rem, 1fr)); gap: 0 2.5rem; }
.figures { display: flex; flex-wrap: wrap; gap: 1rem; }
.figures div { border: 1px solid var(--rule); border-radius: .5rem; padding: .6rem 1.1rem; }
.figures b { display: block; font-size: 1.35rem; }
.chart { width: 38%; vertical-align: middle; } .bar { height: 6px; margin: 1px 0; background: var(--after); }
.bar.before { background: var(--before); } .bar.alarm { background: var(--alarm); }
th.before { color: var(--before); } th.after { color: var(--after); }
input, select { font: inherit; padding: .25rem; margin: 0 .5rem .5rem 0; }
</style>
)";

constexpr std::string_view kFilterScript = R"(<script>
const [words, action, count] = ["words", "action", "count"].map(id => document.getElementById(id));
const rows = [...document.querySelectorAll("#remarks tbody tr")];
function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase();
    row.hidden = !wanted.every(word => text.includes(word)) || (action.value !== "" && row.cells[0].textContent !== action.value);
  }
  count.textContent = `${rows.filter(row => !row.hidden).length} of ${rows.length}`;
}
words.oninput = action.onchange = filter;
filter();
</script>
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text))
    html += contains("&<>\"'", {&letter, 1}) ? fmt::format("&#{};", static_cast<int>(letter))
                                             : std::string(1, letter);
  return html;
}

std::string cell(std::string_view kind, std::string_view text) {
  return fmt::format("<td class=\"{}\">{}</td>", kind, escaped(text));
}

std::string bar(std::string_view kind, double fraction) {
  return fmt::format("<div class=\"bar {}\" style=\"width:{:.1f}%\"></div>", kind,
                     100 * std::clamp(fraction, 0.0, 1.0));
}

std::string figure(std::string_view name, int64_t before, int64_t after,
                   std::string (*format)(int64_t)) {
  return fmt::format("<div>{}<b>{} &rarr; {}</b>{}</div>", name, format(before), format(after),
                     before == after ? "unchanged" : percentChange(before, after));
}

/// The largest entries, as a bar each for before and after.
std::string chart(std::string_view title, Counts before, Counts after,
                  std::string (*format)(int64_t)) {
  constexpr size_t kMostBars = 16;
  Counts peaks = before;
  for (const auto& [name, count] : after) peaks[name] = std::max(peaks[name], count);
  auto entries = ranked(peaks);
  if (entries.size() > kMostBars) {
    const std::string rest = fmt::format("{} others", entries.size() - kMostBars + 1);
    for (size_t i = kMostBars - 1; i < entries.size(); ++i) {
      before[rest] += before[entries[i].first];
      after[rest] += after[entries[i].first];
    }
    entries.resize(kMostBars - 1);
    entries.emplace_back(rest, std::max(before[rest], after[rest]));
  }
  double longest = 1;
  for (const auto& [name, peak] : entries) longest = std::max(longest, static_cast<double>(peak));
  std::string html = fmt::format(
      "<h2>{}</h2><table><tr><th><th class=\"n before\">before<th class=\"n after\">after<th>\n",
      title);
  for (const auto& [name, peak] : entries) {
    html += "<tr>" + cell("code", name) + cell("n", format(before[name])) +
            cell("n", format(after[name])) + "<td class=chart>" +
            bar("before", static_cast<double>(before[name]) / longest) +
            bar("", static_cast<double>(after[name]) / longest) + "\n";
  }
  return html + "</table>\n";
}

std::string passTable(const Report& report) {
  std::string html =
      "<h2>Passes</h2><table><tr><th><th class=n>runs<th class=n>ms<th class=n>calls<th "
      "class=n>bytes\n";
  for (const Log& log : report.logs) {
    for (const StageLog& stage : log.stages) {
      html += "<tr>" + cell("code", stage.name) + cell("n", std::to_string(stage.runs)) +
              cell("n", fmt::format("{:.1f}", stage.seconds * 1000)) +
              cell("n", withCommas(stage.change.calls)) +
              cell("n", withCommas(stage.change.storedBytes)) + "\n";
    }
  }
  return html + "</table>\n";
}

std::string rangeTable(const Report& report) {
  constexpr double kLargestHalf = 65504;
  std::vector<ValueRange> ranges;
  for (const Log& log : report.logs)
    ranges.insert(ranges.end(), log.valueRanges.begin(), log.valueRanges.end());
  if (ranges.empty()) return "";
  const auto peakOf = [](const ValueRange& range) {
    return std::max({-range.min, range.max, 0.0});
  };
  std::ranges::stable_sort(ranges, std::greater(), [&](const ValueRange& range) {
    return std::pair(range.nonFinite > 0, peakOf(range));
  });
  std::string html =
      "<h2>Value ranges</h2><div style=\"max-height:22rem;overflow:auto\"><table><tr><th>value<th "
      "class=n>min<th class=n>max"
      "<th class=n>NaN or infinite<th>magnitude, on a log scale up to the largest float16\n";
  for (const ValueRange& range : ranges) {
    const auto bound = [&](double number) {
      return cell("n", range.min <= range.max ? fmt::format("{:.4g}", number) : "");
    };
    html += "<tr>" + cell("code", range.name) + bound(range.min) + bound(range.max) +
            cell("n", range.nonFinite > 0 ? withCommas(range.nonFinite) : "") + "<td class=chart>" +
            bar(range.nonFinite > 0 || peakOf(range) > kLargestHalf ? "alarm" : "",
                std::log1p(peakOf(range)) / std::log1p(kLargestHalf)) +
            "\n";
  }
  return html + "</table></div>\n";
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

std::string remarkTable(const Report& report) {
  std::vector<const Remark*> remarks = report.remarks();
  std::ranges::stable_partition(
      remarks, [](const Remark* remark) { return remark->reason != Reason::None; });
  std::set<std::string> actions;
  std::string rows;
  for (const Remark* remark : remarks) {
    actions.insert(remark->action);
    rows += "<tr>" + cell("word", remark->action) + cell("word", describe(remark->reason).code) +
            cell("word", remark->pass) + cell("code", remark->node) +
            cell("code word", remark->op) + cell("code", explanationOf(*remark)) + "\n";
  }
  std::string html =
      "<h2>Remarks</h2><input id=words type=search placeholder=Filter aria-label=Filter><select "
      "id=action aria-label=Action><option value=\"\">all actions";
  for (const std::string& action : actions) html += "<option>" + escaped(action);
  return html +
         "</select><span id=count></span>\n<table "
         "id=remarks><thead><tr><th>action<th>reason<th>pass<th>node<th>operator<th></"
         "thead><tbody>\n" +
         rows + "</tbody></table>\n";
}

}  // namespace

std::string toHtml(const Report& report) {
  const Figures before = report.before();
  const Figures after = report.after();
  const std::string parameters = parameterText(report);
  return std::string(kHead) + "<h1>" + escaped(report.input) +
         (report.output.empty() ? "" : " &rarr; " + escaped(report.output)) +
         "</h1>\n<div class=figures>" + figure("Calls", before.calls, after.calls, withCommas) +
         figure("Stored bytes", before.storedBytes, after.storedBytes, formatSize) + "</div>\n" +
         (parameters.empty() ? "" : "<p>" + escaped(parameters) + "</p>\n") +
         "<div class=columns><div>" +
         chart("Calls by operator", report.censusBefore.operators, report.censusAfter.operators,
               withCommas) +
         "</div><div>" +
         chart("Bytes by dtype", report.censusBefore.bytesByDType, report.censusAfter.bytesByDType,
               formatSize) +
         passTable(report) + "</div></div>\n" + rangeTable(report) + remarkTable(report) +
         std::string(kFilterScript) + "</html>\n";
}

}  // namespace pt2opt
