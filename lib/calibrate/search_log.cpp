#include "calibrate/search_log.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/accuracy.h"
#include "check/comparison_text.h"
#include "support/text.h"

namespace pt2opt {

SearchLog::SearchLog(const Judging& judging, std::string lowerPrecision, const Program& program,
                     const std::vector<const Node*>& callsInFloats)
    : bar(judging.bar),
      precision(std::move(lowerPrecision)),
      judgingBatches(judging.batches.size()),
      areHeldOut(judging.areHeldOut),
      wide(Share::of(program, callsInFloats)) {
  for (const Node* call : callsInFloats) wideCalls.push_back(call->name());
}

std::string toString(const Bar& bar) {
  std::vector<std::string> options;
  for (const auto& [name, demand] : {std::pair("min-snr", bar.minSnr),
                                     {"min-cosine", bar.minCosine},
                                     {"max-kl", bar.maxKl},
                                     {"min-top1", bar.minTop1}}) {
    if (demand) options.push_back(fmt::format("{}={}", name, *demand));
  }
  return join(options, ":");
}

std::string roundedOptionsOf(const Bar& bar) {
  std::vector<std::string> options;
  if (bar.minSnr) options.push_back("min-snr=" + atMost(*bar.minSnr, 1));
  if (bar.minCosine) options.push_back("min-cosine=" + atMost(std::max(*bar.minCosine, 0.0), 6));
  if (bar.maxKl) options.push_back("max-kl=" + atLeast(*bar.maxKl));
  if (bar.minTop1) options.push_back("min-top1=" + atMost(std::max(*bar.minTop1, 0.0), 3));
  return join(options, ":");
}

std::string figuresFor(const Bar& bar, const Score& score) {
  if (score.figures.misses(Demand::Other)) return score.figures.fault;
  const AccuracyText text(score.figures);
  std::vector<std::string> figures;
  if (!text.snr.empty() && (bar.minSnr || (!bar.minCosine && text.kl.empty())))
    figures.push_back("SNR " + text.snr);
  if (bar.minCosine && score.figures.cosineAtScale)
    figures.push_back(fmt::format("cosine {:.7f}", *score.figures.cosineAtScale));
  if (bar.maxKl && !text.kl.empty()) figures.push_back("KL " + text.kl);
  if (bar.minTop1 && !text.top1.empty()) figures.push_back("top-1 " + text.top1);
  if (score.figures.misses(Demand::Rows)) figures.emplace_back("a destroyed row");
  if (score.figures.misses(Demand::Agreement)) figures.emplace_back("integers that differ");
  return join(figures, " and ");
}

void record(SearchLog search, const std::string& price, Reporter& report) {
  const Score& first = search.trials.front().score;
  const Score& chosen = std::ranges::find(search.trials, true, &SearchLog::Trial::isChosen)->score;
  const std::string batches =
      fmt::format("on {} batch{}{}", search.judgingBatches, search.judgingBatches == 1 ? "" : "es",
                  search.areHeldOut ? " that did not calibrate" : "");
  report.note(price.empty()
                  ? fmt::format("{} costs nothing: {}, {}", toString(search.bar),
                                figuresFor(search.bar, chosen), batches)
                  : fmt::format("{} costs {}, and goes from {} to {}, {}", toString(search.bar),
                                price, figuresFor(search.bar, first),
                                figuresFor(search.bar, chosen), batches));

  search.pass = report.pass();
  report.advise(Reason::Accuracy, "a looser bar than " + toString(search.bar));
  Bar& loosest = report.log().bar;
  for (const auto least : {&Bar::minSnr, &Bar::minCosine, &Bar::minTop1}) {
    const std::optional<double> own = search.bar.*least;
    if (own) loosest.*least = std::min(*own, (loosest.*least).value_or(*own));
  }
  loosest.maxKl = std::max(loosest.maxKl, search.bar.maxKl);
  report.log().searches.push_back(std::make_shared<SearchLog>(std::move(search)));
}

}  // namespace pt2opt
