#include "calibrate/search_log.h"

#include <fmt/format.h>

#include <algorithm>

#include "calibrate/bar_text.h"

namespace pt2opt {

SearchLog::SearchLog(const Judging& judging, std::string lowerPrecision, const Program& program,
                     const std::vector<const Node*>& callsInFloats)
    : bar(judging.bar),
      precision(std::move(lowerPrecision)),
      judgingBatches(countSequences(judging.batches)),
      areHeldOut(judging.areHeldOut),
      wide(Share::of(program, callsInFloats)) {
  for (const Node* call : callsInFloats) wideCalls.push_back(call->name());
}

void record(SearchLog search, const std::string& price, Reporter& report) {
  const Score& first = search.trials.front().score;
  const Score& chosen = std::ranges::find(search.trials, true, &SearchLog::Trial::isChosen)->score;
  const std::string batches = onBatches(search.judgingBatches, search.areHeldOut);
  report.note(price.empty()
                  ? fmt::format("{} costs nothing: {}, {}", toString(search.bar),
                                figuresFor(search.bar, chosen), batches)
                  : fmt::format("{} costs {}, and goes from {} to {}, {}", toString(search.bar),
                                price, figuresFor(search.bar, first),
                                figuresFor(search.bar, chosen), batches));

  // Unless the bar allows a few changed answers among them, meeting it may well be luck.
  constexpr double kLeastChanges = 3;
  if (search.bar.minTop1 &&
      (1 - *search.bar.minTop1) * static_cast<double>(chosen.answers) < kLeastChanges) {
    report.warn(fmt::format(
        "{} answers are too few to be sure of min-top1={}; give it more inputs=, or add max-kl=",
        chosen.answers, *search.bar.minTop1));
  }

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
