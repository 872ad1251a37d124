#include "report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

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

}  // namespace

Figures Report::before() const { return total(logs, &Log::before); }

Figures Report::after() const { return total(logs, &Log::after); }

std::vector<const Remark*> Report::remarks() const {
  std::vector<const Remark*> all;
  for (const Log& log : logs) std::ranges::copy(log.remarks(), std::back_inserter(all));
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

  std::map<Reason, int64_t> kept;
  for (const Remark* remark : report.remarks()) {
    if (remark->reason != Reason::None) ++kept[remark->reason];
  }
  std::vector<std::string> parts;
  for (const auto& [reason, count] : kept) {
    const ReasonText& text = describe(reason);
    parts.push_back(fmt::format("{} ({}{})", text.code, withCommas(count),
                                reason == Reason::Growth ? "; see --max-growth" : ""));
  }
  return figures.toString() +
         (parts.empty() ? ""
                        : "reasons to leave calls, which -v explains: " + join(parts, ", ") + "\n");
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
