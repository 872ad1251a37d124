#include "precision/four_bits/judge.h"

#include <algorithm>
#include <map>

#include "calibrate/experiments.h"

namespace pt2opt::precision {
namespace {

/// About half a minute on two cores.
constexpr double kWorkOfAllProbes = 4e12;

}  // namespace

RoundingJudge::RoundingJudge(Judging judging, Simulation& simulation, Rewriter& rewriter)
    : judging_(std::move(judging)), simulation_(simulation), rewriter_(rewriter) {
  constexpr double kFlopsPerCall = 5e5;
  constexpr double kFlopsPerComparison = 4e3;
  const double before = simulation.flops();
  double compared = 0;
  simulation.finish(StagedRunner::start(judging_.batches), simulation.inFloats(),
                    [&](const std::vector<Datum>& results) {
                      for (const Datum& result : results) {
                        if (const Tensor* tensor = result.tensor())
                          compared += static_cast<double>(tensor->geometry.numel());
                      }
                      expected_.push_back(setAside(results, rewriter));
                    });
  judging_.batches.resize(expected_.size());
  double calls = 0;
  for (const Stages::Stage& stage : simulation.runner().stages().all)
    calls += static_cast<double>(stage.steps.size());
  const auto count = static_cast<double>(expected_.size());
  // A probe runs half of the program, on average.
  work_ = ((((simulation.flops() - before) / count) + (kFlopsPerCall * calls)) / 2) +
          (kFlopsPerComparison * compared / count);
}

Score RoundingJudge::scoreOf(const Roundings& roundings) {
  return scoreFrom(StagedRunner::start(judging_.batches), roundings);
}

Score RoundingJudge::scoreFrom(Simulation::Run run, const Roundings& roundings) {
  Scorer scorer(judging_.bar, rewriter_.backend());
  auto expected = expected_.begin();
  simulation_.finish(std::move(run), roundings,
                     [&](const std::vector<Datum>& results) { scorer.add(*expected++, results); });
  return scorer.score();
}

size_t RoundingJudge::mostProbes() const {
  constexpr double kLeast = 24;
  constexpr double kMost = 400;
  const double ofOne = work_ * static_cast<double>(batchesFor(SIZE_MAX).size());
  return static_cast<size_t>(std::clamp(kWorkOfAllProbes / ofOne, kLeast, kMost));
}

std::span<const Batch> RoundingJudge::batchesFor(size_t probes) const {
  // Enough steps of a long sequence to tell the weights apart.
  constexpr size_t kEnoughSteps = 128;
  const std::vector<Batch>& all = judging_.batches;
  const double affordable = kWorkOfAllProbes / (work_ * static_cast<double>(probes));
  size_t count = 1;
  while (count < all.size() && (static_cast<double>(count + 1) <= affordable ||
                                (all[count].continuesSequence && count < kEnoughSteps)))
    ++count;
  return std::span(all).first(count);
}

std::vector<double> RoundingJudge::lossesOf(const std::vector<std::vector<size_t>>& probes,
                                            const Roundings& roundings) {
  std::multimap<size_t, size_t> byStage;
  for (size_t probe = 0; probe < probes.size(); ++probe) {
    size_t first = SIZE_MAX;
    for (const size_t weight : probes[probe])
      first = std::min(first, simulation_.firstStageOf(weight));
    byStage.emplace(first, probe);
  }
  std::vector<double> losses(probes.size());
  Simulation::Run inFloats = StagedRunner::start(batchesFor(probes.size()));
  for (size_t done = 0; const auto& [stage, probe] : byStage) {
    rewriter_.listener().progress("search", done++, probes.size());
    while (inFloats.stage < stage) simulation_.advance(inFloats, simulation_.inFloats());
    Roundings some = simulation_.inFloats();
    for (const size_t weight : probes[probe]) some[weight] = roundings[weight];
    losses[probe] = scoreFrom(simulation_.runner().copyOf(inFloats), some).loss;
  }
  rewriter_.listener().progress("search", probes.size(), probes.size());
  return losses;
}

}  // namespace pt2opt::precision
