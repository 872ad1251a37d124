#include "report/bench_report.h"

#include <fmt/format.h>

#include "measure/site.h"
#include "report/page.h"
#include "report/table.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// With three digits or more, and no exponent.
std::string formatMilliseconds(double time) {
  return fmt::format("{:.{}f}", time, time >= 100 ? 0 : time >= 10 ? 1 : time >= 1 ? 2 : 3);
}

/// The letter that tells the columns of two programs apart; empty if there is only one.
std::string suffixOf(const Benchmark& benchmark, size_t index) {
  return benchmark.programs.size() == 1 ? "" : index == 0 ? " A" : " B";
}

std::string verdictOf(const Benchmark& benchmark) {
  const Speedup& speedup = *benchmark.speedup;
  const std::string noise = fmt::format("{:.0f}%", 100 * speedup.noise);
  if (speedup.isWithinNoise())
    return fmt::format("the difference is within the noise: {:.2f}x, give or take {}",
                       speedup.ratio, noise);
  return fmt::format("B is {:.2f}x {} than A, give or take {}",
                     std::max(speedup.ratio, 1 / speedup.ratio),
                     speedup.ratio > 1 ? "faster" : "slower", noise);
}

std::string methodOf(const Benchmark& benchmark) {
  const Timing& first = benchmark.programs.front();
  return fmt::format(
      "{}{} on {}, with {}{}", counted(first.milliseconds.size(), "run"),
      benchmark.speedup ? " of each in turn" : "", first.inputsLabel,
      counted(benchmark.threads, "thread"),
      benchmark.isSimulation ? "; this times PyTorch's simulation, and not ExecuTorch" : "");
}

Listing programsOf(const Benchmark& benchmark) {
  Listing listing{
      "Runs", {"program", "median ms", "middle half", "fastest", "activations"}, "lrrrr"};
  for (const Timing& timing : benchmark.programs) {
    const std::string letter = !benchmark.speedup ? "" : listing.rows.empty() ? "A: " : "B: ";
    listing.rows.push_back(
        {{letter + timing.path, formatMilliseconds(timing.median()),
          formatMilliseconds(timing.quantile(0.25)) + " to " +
              formatMilliseconds(timing.quantile(0.75)),
          formatMilliseconds(timing.quantile(0)), formatSize(timing.peakActivationBytes)}});
  }
  return listing;
}

Listing partsOf(const Benchmark& benchmark, const std::string& kind,
                Timing::Parts Timing::* which) {
  const size_t count = benchmark.programs.size();
  Listing listing{"Time by " + kind, {kind}, "l" + std::string(3 * count, 'r')};
  std::map<std::string, std::vector<Timing::Part>> byName;
  std::vector<double> totals(count);
  for (size_t i = 0; i < count; ++i) {
    const std::string suffix = suffixOf(benchmark, i);
    listing.headings.insert(listing.headings.end(), {"calls" + suffix, "ms" + suffix, ""});
    for (const auto& [name, part] : benchmark.programs[i].*which) {
      const std::string shown = which == &Timing::modules ? modulePattern(name) : name;
      Timing::Part& sum = byName.try_emplace(shown, count).first->second[i];
      sum.calls += part.calls;
      sum.milliseconds += part.milliseconds;
      totals[i] += part.milliseconds;
    }
  }
  for (const auto& [name, parts] : byName) {
    Listing::Row& row = listing.rows.emplace_back(Listing::Row{{name}});
    for (size_t i = 0; i < count; ++i) {
      const auto& [calls, time] = parts[i];
      for (const std::string& cell :
           {withCommas(calls), formatMilliseconds(time), percentOf(time, totals[i])})
        row.cells.push_back(calls == 0 ? "" : cell);
      row.bars.push_back(time);
    }
  }
  listing.sortByBars();
  return listing;
}

}  // namespace

std::string toText(const Benchmark& benchmark, bool isWhole) {
  return (benchmark.speedup ? verdictOf(benchmark) + "\n" : "") + printable(methodOf(benchmark)) +
         "\n" + toText(programsOf(benchmark), true) +
         toText(partsOf(benchmark, "operator", &Timing::operators), isWhole) +
         toText(partsOf(benchmark, "module", &Timing::modules), isWhole);
}

std::string toHtml(const Benchmark& benchmark) {
  const Timing& first = benchmark.programs.front();
  const std::optional<Speedup>& speedup = benchmark.speedup;
  Page page("bench of " + first.path + (speedup ? " and " + benchmark.programs.back().path : ""));
  using enum Page::Tone;
  page.verdict(!speedup || speedup->isWithinNoise() ? Plain
               : speedup->ratio > 1                 ? Good
                                                    : Bad,
               speedup ? verdictOf(benchmark) : formatMilliseconds(first.median()) + " ms per call",
               {methodOf(benchmark)});
  page.listings({programsOf(benchmark)});
  page.listings({partsOf(benchmark, "operator", &Timing::operators)});
  page.listings({partsOf(benchmark, "module", &Timing::modules)});
  return page.finish();
}

}  // namespace pt2opt
