#include "calibrate/bar_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "check/accuracy.h"
#include "check/comparison_text.h"
#include "support/text.h"

namespace pt2opt {

std::string roundedOptionsOf(const Bar& bar) {
  std::vector<std::string> options;
  if (bar.minSnr && std::isfinite(*bar.minSnr))
    options.push_back("min-snr=" + atMost(*bar.minSnr, 1));
  if (bar.minCosine) options.push_back("min-cosine=" + atMost(std::max(*bar.minCosine, 0.0), 6));
  if (bar.maxKl) options.push_back("max-kl=" + atLeast(*bar.maxKl));
  if (bar.minTop1) options.push_back("min-top1=" + atMost(std::max(*bar.minTop1, 0.0), 3));
  return join(options, ":");
}

std::string onBatches(size_t count, bool areHeldOut) {
  return fmt::format("on {} batch{}{}", count, count == 1 ? "" : "es",
                     areHeldOut ? " that did not calibrate" : "");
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
  if (const std::optional<double> agreement = score.figures.agreement)
    figures.push_back(atMost(100 * *agreement, 1) + "% equal integers");
  return join(figures, " and ");
}

}  // namespace pt2opt
