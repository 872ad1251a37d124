#pragma once

#include "calibrate/calibration.h"
#include "calibrate/score.h"
#include "precision/four_bits/simulation.h"

namespace pt2opt::precision {

/// Tells what roundings lose on the batches of a Judging, by a simulation.
class RoundingJudge {
 public:
  /// Runs the program in floats, and keeps its results.
  RoundingJudge(Judging judging, Simulation& simulation, Rewriter& rewriter);

  /// Without any batches that there was no memory for.
  const Judging& judging() const { return judging_; }

  Score scoreOf(const Roundings& roundings);

  /// How many probes there is time for. It goes by FLOPs, so that a build can be repeated.
  size_t mostProbes() const;
  /// For each probe, the loss if only its weights are rounded. It takes fewer batches than a score,
  /// and runs only what follows the first of those weights.
  std::vector<double> lossesOf(const std::vector<std::vector<size_t>>& probes,
                               const Roundings& roundings);

 private:
  Score scoreFrom(Simulation::Run run, const Roundings& roundings);
  /// The batches of the first sequences, as many as so many probes leave time for.
  std::span<const Batch> batchesFor(size_t probes) const;

  Judging judging_;
  Simulation& simulation_;
  Rewriter& rewriter_;
  std::vector<std::vector<Datum>> expected_;
  /// About what a probe takes for each batch, in FLOPs.
  double work_ = 1;
};

}  // namespace pt2opt::precision
