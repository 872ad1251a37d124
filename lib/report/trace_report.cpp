#include "report/trace_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "measure/trace_text.h"
#include "report/page.h"
#include "report/table.h"
#include "run/numbers.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The length of the bar for a value, on a log scale. It is cut off at the largest float16, so that
/// a mask of 3e38 does not flatten all other bars.
double barOf(const Statistics& seen) {
  return std::log1p(std::clamp(seen.absMax(), 0.0, kLargestFloat16));
}

Listing culpritsOf(const Trace& trace) {
  Listing listing{
      "Where NaN and infinity are made",
      {"first value", "operator", "module", "what it does", "calls", "spoils", "source"},
      "llllrll"};
  const CulpritGroups groups(trace);
  for (const auto* section : {&groups.harmful, &groups.overflows, &groups.harmless}) {
    for (const Group<Culprit>& group : *section) {
      const Culprit& first = *group.front();
      listing.rows.push_back(
          {.cells = {first.site.name, first.site.op, first.site.module, deedOf(first),
                     withCommas(std::ssize(group)),
                     first.results.empty() ? "no result" : listSome(first.results),
                     first.site.sourceLine},
           .isAlarming = !first.results.empty()});
    }
  }
  return listing;
}

Listing largeOf(const Trace& trace) {
  Listing listing{fmt::format("Values above {:g}, by source line (log scale)", trace.threshold),
                  {"largest value", "module", "reaches", "values", "source"},
                  "llrrl"};
  for (const Group<Trace::Range>& group : largeValuesOf(trace)) {
    const auto& [site, dtype, seen] = *group.front();
    listing.rows.push_back({{site.name, site.module, fmt::format("{:.4g}", seen.absMax()),
                             withCommas(std::ssize(group)), site.sourceLine},
                            {barOf(seen)},
                            seen.absMax() > kLargestFloat16});
  }
  return listing;
}

Listing rangesOf(const Trace& trace) {
  Listing listing{"Value ranges, in the order of the run (log scale)",
                  {"dtype", "value", "module", "min", "max", "NaN or infinite", "source"},
                  "lllrrrl"};
  for (const auto& [site, dtype, seen] : trace.values) {
    const bool hasBounds = seen.finiteCount > 0;
    const int64_t nonFinite = seen.nanCount + seen.infCount;
    listing.rows.push_back(
        {{nameOf(dtype), site.name, site.module, hasBounds ? fmt::format("{:.4g}", seen.min) : "",
          hasBounds ? fmt::format("{:.4g}", seen.max) : "",
          nonFinite > 0 ? withCommas(nonFinite) : "", site.sourceLine},
         {barOf(seen)},
         nonFinite > 0});
  }
  return listing;
}

}  // namespace

void addVerdict(Page& page, const Trace& trace) {
  const std::string batches =
      fmt::format("trace ran {} {}", trace.batches, trace.batches == 1 ? "batch" : "batches");
  if (trace.hasSpoiledResult()) {
    const Culprit& first = trace.culprits.front();
    page.verdict(
        Page::Tone::Bad, toString(first),
        {first.site.sourceLine.empty() ? "" : "at " + first.site.sourceLine, "on " + first.batch});
  } else if (trace.batches == 0 || !trace.obstacle.empty()) {
    page.verdict(Page::Tone::Plain, "Not every call could be run", {batches, trace.obstacle});
  } else {
    page.verdict(Page::Tone::Good, "No result holds NaN or infinity", {batches});
  }
}

void addFindings(Page& page, const Trace& trace) {
  for (const Listing& listing : {culpritsOf(trace), largeOf(trace)}) page.listings({listing});
  page.searchable(rangesOf(trace));
}

std::string toHtml(const Trace& trace, const std::string& path) {
  Page page("trace of " + path);
  addVerdict(page, trace);
  addFindings(page, trace);
  return page.finish();
}

}  // namespace pt2opt
