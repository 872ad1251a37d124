#include "report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "report/table.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

Figures total(const std::vector<Log>& logs, Figures Log::* which) {
  Figures sum;
  for (const Log& log : logs) {
    sum.calls += (log.*which).calls;
    sum.storedBytes += (log.*which).storedBytes;
  }
  return sum;
}

std::string reasonCounts(const Report& report) {
  std::map<Reason, int64_t> counts;
  std::set<std::string> budgets;
  for (const Remark* remark : report.remarks()) {
    if (remark->reason != Reason::None) ++counts[remark->reason];
    // The last word of such a remedy is the setting to raise.
    if (remark->reason == Reason::Growth) budgets.emplace(split(remark->remedy(), ' ').back());
  }
  std::vector<std::string> parts;
  for (const auto& [reason, count] : counts) {
    const std::string hint =
        reason == Reason::Growth ? "; see " + join({budgets.begin(), budgets.end()}, " and ") : "";
    parts.push_back(fmt::format("{} ({}{})", describe(reason).code, withCommas(count), hint));
  }
  return parts.empty() ? ""
                       : "reasons to leave calls, which -v explains: " + join(parts, ", ") + "\n";
}

/// "'a', 'b', 'c' and 9 more".
std::string namesOf(const std::vector<const Remark*>& remarks) {
  constexpr size_t kMostNames = 3;
  std::vector<std::string> names;
  for (const Remark* remark : remarks | std::views::take(kMostNames))
    names.push_back("'" + remark->node + "'");
  const int64_t more = std::ssize(remarks) - std::ssize(names);
  return join(names, ", ") + (more > 0 ? fmt::format(" and {} more", withCommas(more)) : "");
}

}  // namespace

Figures Report::before() const { return total(logs, &Log::before); }

Figures Report::after() const { return total(logs, &Log::after); }

ParameterChanges Report::parameters() const {
  ParameterChanges sum;
  for (const Log& log : logs) {
    sum.merged += log.parameters.merged;
    sum.renamed += log.parameters.renamed;
    sum.dropped += log.parameters.dropped;
  }
  return sum;
}

std::vector<const Remark*> Report::remarks() const {
  std::vector<const Remark*> all;
  for (const Log& log : logs) std::ranges::copy(log.remarks(), std::back_inserter(all));
  return all;
}

std::vector<std::string> Report::notes() const {
  std::vector<std::string> all;
  for (const Log& log : logs) std::ranges::copy(log.notes, std::back_inserter(all));
  return all;
}

std::string percentChange(int64_t before, int64_t after) {
  if (before == after || before == 0) return "";
  const double percent = 100.0 * static_cast<double>(after - before) / static_cast<double>(before);
  return fmt::format("{:+.{}f}%", percent, std::abs(percent) < 10 ? 1 : 0);
}

std::string toText(const Report& report) {
  const Figures before = report.before();
  const Figures after = report.after();
  Table figures("lrrr", 0);
  figures.add({"", "before", "after"});
  figures.add({"calls", withCommas(before.calls), withCommas(after.calls),
               percentChange(before.calls, after.calls)});
  figures.add({"stored bytes", formatSize(before.storedBytes), formatSize(after.storedBytes),
               percentChange(before.storedBytes, after.storedBytes)});

  std::string text = figures.toString();
  for (const std::string& note : report.notes()) text += printable(note) + "\n";
  const std::string parameters = parameterText(report);
  return text + (parameters.empty() ? "" : parameters + "\n") + reasonCounts(report);
}

std::string parameterText(const Report& report) {
  const ParameterChanges changes = report.parameters();
  std::vector<std::string> parts;
  for (const auto& [count, fate] : {std::pair(changes.merged, "merged"),
                                    {changes.renamed, "renamed"},
                                    {changes.dropped, "dropped"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", withCommas(count), fate));
  }
  if (parts.empty()) return "";
  // `extract` is meant to drop the other parameters, so it gets no advice on keeping them.
  const bool isMeant = changes.merged + changes.renamed == 0 &&
                       std::ranges::count(report.remarks(), "extract", &Remark::pass) > 0;
  return "parameters: " + join(parts, ", ") +
         (isMeant ? "" : "; to train or reload them later, pass --freeze buffers");
}

std::vector<std::string> explanations(const Report& report) {
  using Key = std::tuple<std::string_view, Reason, std::string_view>;
  std::map<Key, size_t> places;
  std::vector<std::vector<const Remark*>> groups;
  for (const Remark* remark : report.remarks()) {
    if (remark->reason == Reason::None) continue;
    const auto [place, isNew] =
        places.try_emplace({remark->pass, remark->reason, remark->detail}, groups.size());
    (isNew ? groups.emplace_back() : groups[place->second]).push_back(remark);
  }
  std::vector<std::string> lines;
  for (const std::vector<const Remark*>& group : groups) {
    const Remark& first = *group.front();
    const ReasonText& reason = describe(first.reason);
    std::string& line = lines.emplace_back(fmt::format(
        "{} kept {} ({}): {}", first.pass, namesOf(group), reason.code, reason.meaning));
    if (!first.detail.empty()) line.append(": ").append(first.detail);
    if (!first.remedy().empty()) line.append("; to change it: ").append(first.remedy());
  }
  return lines;
}

std::string timingText(const Report& report) {
  Table table("lrrrr", 0);
  table.add({"pass", "runs", "ms", "calls", "stored bytes"});
  for (const Log& log : report.logs) {
    for (const StageLog& stage : log.stages) {
      const int64_t bytes = stage.change.storedBytes;
      table.add({stage.name, std::to_string(stage.runs),
                 fmt::format("{:.1f}", stage.seconds * 1000),
                 stage.change.calls == 0 ? "" : fmt::format("{:+}", stage.change.calls),
                 bytes == 0 ? "" : (bytes < 0 ? "-" : "+") + formatSize(std::abs(bytes))});
    }
  }
  return table.toString();
}

}  // namespace pt2opt
