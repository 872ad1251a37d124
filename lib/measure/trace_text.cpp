#include "measure/trace_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/text.h"

namespace pt2opt {
namespace {

/// Groups the wanted findings by source line, and keeps their order. Without a source line, calls
/// of one operator in one kind of module go together.
template <class Finding, class IsWanted>
std::vector<Group<Finding>> groupByLine(const Group<Finding>& findings, const IsWanted& isWanted) {
  std::vector<Group<Finding>> groups;
  std::map<std::string, size_t> places;
  for (const Finding* finding : findings) {
    if (!isWanted(*finding)) continue;
    const Site& site = finding->site;
    const std::string key = !site.sourceLine.empty() ? site.sourceLine
                            : !site.module.empty()   ? site.op + " " + modulePattern(site.module)
                                                     : site.name;
    const auto [place, isNew] = places.try_emplace(key, groups.size());
    (isNew ? groups.emplace_back() : groups[place->second]).push_back(finding);
  }
  return groups;
}

template <class Finding>
Group<Finding> addressesOf(const std::vector<Finding>& findings) {
  Group<Finding> addresses;
  for (const Finding& finding : findings) addresses.push_back(&finding);
  return addresses;
}

template <class Finding>
size_t countIn(const std::vector<Group<Finding>>& groups) {
  size_t count = 0;
  for (const Group<Finding>& group : groups) count += group.size();
  return count;
}

std::string toString(const Trace::Range& value) {
  return fmt::format("{}: reaches {:.4g}", toString(value.site), value.statistics.absMax());
}

template <class Finding>
std::string sectionOf(const std::string& heading, const std::vector<Group<Finding>>& groups,
                      bool isWhole) {
  constexpr size_t kMostShown = 10;
  std::string text =
      fmt::format("  {}: {}\n", heading, groups.empty() ? "none" : std::to_string(countIn(groups)));
  const size_t shown = isWhole ? groups.size() : std::min(groups.size(), kMostShown);
  for (size_t i = 0; i < shown; ++i) {
    const Finding& first = *groups[i].front();
    std::string line = "    " + toString(first);
    if (groups[i].size() > 1) line += fmt::format(", like {} more", groups[i].size() - 1);
    if (!first.site.sourceLine.empty()) line += ", at " + first.site.sourceLine;
    text += printable(line) + "\n";
  }
  if (shown < groups.size())
    text +=
        fmt::format("    ... {} with `trace -v`\n", counted(groups.size() - shown, "more line"));
  return text;
}

}  // namespace

std::string deedOf(const Culprit& culprit) {
  using enum Culprit::Cause;
  const std::string verb = culprit.cause == Overflow
                               ? "overflows " + nameOf(culprit.dtype) + ", giving"
                           : culprit.cause == Mask  ? "is a mask of"
                           : culprit.cause == Given ? "holds"
                                                    : "gives";
  std::vector<std::string> counts;
  if (culprit.nanCount > 0) counts.push_back(counted(culprit.nanCount, "NaN"));
  if (culprit.infCount > 0) counts.push_back(counted(culprit.infCount, "inf"));
  return verb + " " + join(counts, " and ");
}

std::string toString(const Culprit& culprit) {
  std::string text = toString(culprit.site) + ": " + deedOf(culprit);
  if (culprit.results.empty()) return text;
  return fmt::format("{}; spoils result{} {}", text, culprit.results.size() > 1 ? "s" : "",
                     listSome(culprit.results));
}

CulpritGroups::CulpritGroups(const Trace& trace) {
  const Group<Culprit> all = addressesOf(trace.culprits);
  const auto overflowsAlone = [](const Culprit& culprit) {
    return culprit.results.empty() && culprit.cause == Culprit::Cause::Overflow;
  };
  harmful = groupByLine(all, [](const Culprit& culprit) { return !culprit.results.empty(); });
  overflows = groupByLine(all, overflowsAlone);
  harmless = groupByLine(all, [&](const Culprit& culprit) {
    return culprit.results.empty() && !overflowsAlone(culprit);
  });
}

std::vector<Group<Trace::Range>> largeValuesOf(const Trace& trace) {
  Group<Trace::Range> all = addressesOf(trace.values);
  std::ranges::stable_sort(all, std::greater(),
                           [](const Trace::Range* value) { return value->statistics.absMax(); });
  return groupByLine(all, [&](const Trace::Range& value) { return trace.isLarge(value); });
}

std::string toText(const Trace& trace, bool isWhole) {
  std::string text = fmt::format("trace: {} over {} {}\n", counted(trace.values.size(), "value"),
                                 trace.batches, trace.batches == 1 ? "batch" : "batches");
  if (trace.values.empty() && trace.culprits.empty()) return text;
  const CulpritGroups culprits(trace);
  text += sectionOf("first to produce NaN or infinity that reaches a result", culprits.harmful,
                    isWhole);
  // An overflow is seldom meant, even if what comes of it is finite: 1 / inf is 0.
  if (!culprits.overflows.empty())
    text += sectionOf("overflows that leave the results finite", culprits.overflows, isWhole);
  const std::string harmless = "others, such as masks, that reach no result";
  if (!culprits.harmless.empty()) {
    text += isWhole ? sectionOf(harmless, culprits.harmless, true)
                    : fmt::format("  {}: {}, which `trace -v` lists\n", harmless,
                                  countIn(culprits.harmless));
  }
  return text +
         sectionOf(fmt::format("above {:g}", trace.threshold), largeValuesOf(trace), isWhole);
}

}  // namespace pt2opt
