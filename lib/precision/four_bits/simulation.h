#pragma once

#include <vector>

#include "calibrate/staged_runner.h"
#include "precision/integer/integer_layers.h"

namespace pt2opt::precision {

/// For each weight, what it is rounded to; null for floats.
using Roundings = std::vector<const RoundedWeight*>;

/// Runs the program as XNNPACK would with some of its weights rounded, and without editing it.
///
/// The edited program would dequantize all of its weights in each call, which for a decoding step
/// is once per token. This does it once for all batches, and a slab of rows at a time.
class Simulation {
 public:
  using Run = StagedRunner::Run;

  Simulation(const IntegerLayers& integers, Rewriter& rewriter);

  /// The weights that share an input. A stage's group is an index into these.
  const std::vector<std::vector<size_t>>& sets() const { return sets_; }
  StagedRunner& runner() { return runner_; }
  Roundings inFloats() const { return Roundings(integers_.weights.size()); }
  /// The first stage that a rounding of the weight changes.
  size_t firstStageOf(size_t weight) const;

  void advance(Run& run, const Roundings& roundings);
  void finish(Run run, const Roundings& roundings,
              FunctionRef<void(const std::vector<Datum>&)> take);

  /// The FLOPs of all products so far.
  double flops() const { return flops_; }

 private:
  std::optional<Datum> productOf(const Layer& layer, const Datum& input,
                                 const Roundings& roundings);

  const IntegerLayers& integers_;
  Backend& backend_;
  std::vector<std::vector<size_t>> sets_;
  StagedRunner runner_;
  IdMap<Node, size_t> weightOf_;
  double flops_ = 0;
};

/// A matrix of inputs as a layer in integers gets them: transformed, and rounded per token.
Datum asRoundedInputs(const Datum& rows, const InputTransform& transform, Backend& backend);

}  // namespace pt2opt::precision
