#include "precision/half/plan_scorer.h"

#include "check/difference.h"
#include "ir/copy.h"
#include "precision/half/conversion.h"
#include "run/numbers.h"

namespace pt2opt::precision {

PlanScorer::PlanScorer(Rewriter& rewriter, Calibration& calibration, DType narrow)
    : rewriter_(rewriter), calibration_(calibration), narrow_(narrow) {
  calibration.runExactly({this});
  if (expected_.empty()) throw Calibration::lackOfBatches();
}

void PlanScorer::onOutcome(const Batch& /*batch*/, const Instance::Outcome& outcome) {
  // A result may be a view of state, which the next batch changes.
  for (Datum& result : expected_.emplace_back(outcome.results)) {
    if (Tensor* tensor = result.tensor()) *tensor = snapshot(rewriter_.backend(), *tensor);
  }
}

double PlanScorer::cosineWith(const Plan& plan) const {
  Backend& backend = rewriter_.backend();
  Program copy = copyOf(rewriter_.program());
  applyEdit(copy, {.protection = rewriter_.protection(), .backend = &backend},
            [&](Rewriter& rewriter) { convert(rewriter, plan, narrow_); });

  Instance instance(copy, backend, {.mayRoundDifferently = true});
  // This lossy tolerance demands nothing, so what is left to fail on is a new NaN or infinity.
  const Tolerance tolerance{.ignoresDType = true, .leastTop1 = 0};
  std::optional<double> least;
  for (size_t i = 0; i < expected_.size(); ++i) {
    const std::vector<Datum> inputs = inDTypesOf(copy, calibration_.batches()[i].load(), backend);
    backend.seed(i);
    const std::vector<Datum> results = instance.call(inputs).results;
    for (size_t j = 0; j < results.size(); ++j) {
      const Difference difference = compare(backend, expected_[i][j], results[j], tolerance);
      if (difference.hasNanOnBothSides)
        throw inputError("min-cosine cannot be measured, since the program gives NaN as it is");
      if (difference.fault.empty() && !difference.cosine) continue;
      if (results[j].tensor() != nullptr && results[j].tensor()->geometry.numel() == 0) continue;
      least = std::min(least.value_or(1), difference.fault.empty() ? *difference.cosineAtScale : 0);
    }
  }
  if (!least) throw inputError("min-cosine cannot be measured, since the results have no numbers");
  return *least;
}

}  // namespace pt2opt::precision
