#pragma once

#include "calibrate/calibration.h"
#include "precision/half/plan.h"

namespace pt2opt::precision {

/// Tells how good a plan is, by converting a copy of the program and running it.
class PlanScorer final : public Observer {
 public:
  /// Runs the program as it is, and keeps its results.
  PlanScorer(Rewriter& rewriter, Calibration& calibration, DType narrow);

  /// The least cosine of any result on any batch; 0 for a new NaN or infinity. Throws an input
  /// error if there is nothing to measure.
  double cosineWith(const Plan& plan) const;

 private:
  void onOutcome(const Batch& batch, const Instance::Outcome& outcome) override;

  Rewriter& rewriter_;
  const Calibration& calibration_;
  DType narrow_;
  /// The results of the unconverted program, for each batch.
  std::vector<std::vector<Datum>> expected_;
};

}  // namespace pt2opt::precision
