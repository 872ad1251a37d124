#pragma once

#include <map>
#include <optional>

#include "precision/four_bits/simulation.h"
#include "precision/four_bits/widths.h"

namespace pt2opt::precision {

/// The weights of a program at some widths. One that stays in floats has no integers.
struct RoundedModel {
  Roundings roundings() const;

  std::vector<RoundedWeight> weights;
  /// The weights for which the inputs were of no use.
  std::vector<std::string> uncalibrated = {};
  /// How many of the batches there was memory for.
  size_t batchesUsed = 0;
};

/// Rounds the weights in the order of the graph, each fed by the layers that are rounded already.
///
/// The batches go through the program twice, side by side and a stage at a time: once in floats,
/// and once as they will in integers. A weight at which no stage starts is rounded beforehand, on a
/// sample of its inputs in floats.
class SequentialRounder {
 public:
  /// Without `batches`, each weight is rounded by itself.
  SequentialRounder(const IntegerLayers& integers, int64_t group, std::vector<Batch> batches,
                    Simulation& simulation, Rewriter& rewriter);

  RoundedModel fittedInTurn(const Choices& widths) { return round(widths, batches_, true); }
  /// Quicker and rougher. No weight makes up for another, so any few of them can be tried alone.
  RoundedModel eachAlone(const Choices& widths);

 private:
  /// A value in the float model, and in the rounded one.
  using Both = FunctionRef<std::optional<std::pair<Datum, Datum>>(const Value&)>;

  RoundedModel round(const Choices& widths, std::span<const Batch> batches, bool fits);
  void sampleInputsOutsideStages();
  /// With `rowsOf`, it also fits the weights.
  void roundSet(const std::vector<size_t>& set,
                const std::optional<std::pair<Datum, Datum>>& inputs, const Both* rowsOf,
                const Choices& widths, RoundedModel& model);
  std::optional<Datum> driftOf(size_t weight, int64_t rows, Both rowsOf) const;
  bool isFinite(const Datum& rows) const;

  const IntegerLayers& integers_;
  int64_t group_;
  std::vector<Batch> batches_;
  Simulation& simulation_;
  Rewriter& rewriter_;
  Backend& backend_ = rewriter_.backend();
  /// The sets at which no stage starts, each with rows of its inputs if there are any.
  std::map<size_t, std::optional<Datum>> samples_;
};

}  // namespace pt2opt::precision
