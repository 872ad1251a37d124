#include "report/accuracy_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "calibrate/bar_text.h"
#include "check/comparison_text.h"
#include "report/table.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr size_t kWorstShown = 3;

std::string decibelsOf(const LayerErrors::Layer& layer) {
  return layer.noise == 0 ? "equal" : fmt::format("{:.1f} dB", layer.snrDecibels());
}

Listing listingOf(const LayerErrors& errors) {
  double allGrowth = 0;
  for (const LayerErrors::Layer& layer : errors.layers) allGrowth += layer.growth;
  const auto worst = errors.worst(kWorstShown);
  Listing listing{"Error after each module", {"", "operator", "SNR", "share of growth"}, "llrr"};
  for (const LayerErrors::Layer& layer : errors.layers) {
    const bool hasShare = layer.growth > 0 && std::isfinite(allGrowth);
    listing.rows.push_back({{layer.module, layer.op, decibelsOf(layer),
                             hasShare ? percentOf(layer.growth, allGrowth) : ""},
                            {hasShare ? layer.growth : 0},
                            std::ranges::count(worst, &layer) > 0});
  }
  return listing;
}

std::string findingOf(const LayerErrors& errors) {
  if (errors.layers.empty()) return "no module has a result in both programs";
  std::vector<std::string> places;
  for (const LayerErrors::Layer* layer : errors.worst(kWorstShown))
    places.push_back(fmt::format("'{}' ({})", layer->module, decibelsOf(*layer)));
  return places.empty() ? "all modules give equal results"
                        : "the error grows most in " + join(places, ", then ");
}

/// The first measure that the bar names, with the bar's level.
Plot curveOf(const SearchLog& search, const std::vector<const SearchLog::Trial*>& trials) {
  const Bar& bar = search.bar;
  Plot plot{.title = "Loss against share in " + search.precision,
            .xLabel = "% of the FLOPs in " + search.precision,
            .yLabel = bar.maxKl       ? "KL divergence"
                      : bar.minSnr    ? "SNR in dB"
                      : bar.minCosine ? "1 - cosine"
                                      : "top-1 in %",
            .isLogarithmic = bar.maxKl || (!bar.minSnr && bar.minCosine)};
  using Figure = std::optional<double>;
  const auto measureOf = [&](Figure kl, Figure snr, Figure cosine, Figure top1) -> double {
    return bar.maxKl       ? kl.value_or(NAN)
           : bar.minSnr    ? snr.value_or(NAN)
           : bar.minCosine ? 1 - cosine.value_or(NAN)
                           : 100 * top1.value_or(NAN);
  };
  plot.level = measureOf(bar.maxKl, bar.minSnr, bar.minCosine, bar.minTop1);
  for (const SearchLog::Trial* trial : trials) {
    const Difference& figures = trial->score.figures;
    plot.points.push_back(
        {100 * trial->narrowFlops,
         measureOf(figures.kl, figures.snrDecibels, figures.cosineAtScale, figures.top1),
         figuresFor(bar, trial->score), trial->isChosen});
  }
  return plot;
}

}  // namespace

Listing accuracyOf(const Comparison& comparison) {
  Listing listing{"Accuracy", {"", "largest error", "cosine", "SNR", "KL", "top-1"}, "lrrrrr"};
  for (const auto& [name, difference] : comparison.subjects) {
    if (difference.mostAbsolute == 0) continue;
    const AccuracyText text(difference);
    listing.rows.push_back({{name, fmt::format("{:.3g}", difference.mostAbsolute), text.cosine,
                             text.snr, text.kl, text.top1}});
  }
  return listing;
}

std::string toText(const LayerErrors& errors) {
  return toText(listingOf(errors), true) + printable(findingOf(errors)) + "\n\n";
}

void addErrors(Page& page, const LayerErrors& errors) {
  const Listing listing = listingOf(errors);
  Plot plot{"Error along the model", "modules, in the order in which they end", "SNR in dB"};
  for (size_t i = 0; i < errors.layers.size(); ++i) {
    const LayerErrors::Layer& layer = errors.layers[i];
    // The rounding of float32 would stretch the axis, and flatten all that matters.
    constexpr double kAsGoodAsEqual = 100;
    plot.points.push_back({static_cast<double>(i),
                           layer.snrDecibels() < kAsGoodAsEqual ? layer.snrDecibels() : INFINITY,
                           layer.module + ": " + decibelsOf(layer), listing.rows[i].isAlarming});
  }
  page.plot(plot, listing);
  page.paragraph(findingOf(errors));
}

void addSearch(Page& page, const SearchLog& search) {
  std::vector<const SearchLog::Trial*> trials;
  for (const SearchLog::Trial& trial : search.trials) trials.push_back(&trial);
  std::ranges::sort(trials, {}, [](const SearchLog::Trial* trial) {
    return std::pair(trial->narrowFlops, trial->score.loss);
  });
  Listing listing{fmt::format("What {} has tried for {}", search.pass, toString(search.bar)),
                  {"", "FLOPs in " + search.precision, "cosine", "SNR", "KL", "top-1"},
                  "lrrrrr"};
  for (const SearchLog::Trial* trial : trials) {
    const AccuracyText text(trial->score.figures);
    listing.rows.push_back(
        {{trial->isChosen         ? "chosen"
          : trial->score.meetsBar ? "meets it"
                                  : "misses it, or its margin",
          percentOf(trial->narrowFlops, 1), text.cosine, text.snr, text.kl, text.top1}});
  }
  page.plot(curveOf(search, trials), listing);
  if (!search.wideCalls.empty())
    page.paragraph("In floats for the sake of the bar: " + join(search.wideCalls, ", "));
}

std::string toHtml(const std::string& title, const Comparison& comparison,
                   const LayerErrors* errors) {
  Page page(title);
  std::vector<std::string> details = {nanWarningOf(comparison)};
  for (const auto& [name, difference] : comparison.subjects) {
    if (!difference.fault.empty()) details.push_back(name + ": " + difference.fault);
  }
  page.verdict(comparison.isEqual() ? Page::Tone::Good : Page::Tone::Bad, verdictOf(comparison),
               details);
  page.listings({accuracyOf(comparison)});
  if (errors != nullptr) addErrors(page, *errors);
  return page.finish();
}

}  // namespace pt2opt
