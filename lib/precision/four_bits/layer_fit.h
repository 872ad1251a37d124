#pragma once

#include <optional>

#include "precision/integer/rounding.h"

namespace pt2opt::precision {

/// Fits the layers that read one input to the results of the float model, although the layers
/// before them are rounded. So each takes back a part of the error that it is handed, as in GPTAQ
/// (Li et al., 2025) and Qronos (Zhang et al., 2025).
///
/// It is a ridge regression of that error on the layer's real inputs, a band of columns at a time.
class LayerFit {
 public:
  /// `exact` are the rows of the input in the float model, and `fed` those in the rounded one. Both
  /// have to be finite. `weights` and `grid` are as for transformFor().
  LayerFit(const Datum& exact, const Datum& fed, const WeightSummary& weights, Grid grid,
           Backend& backend);

  const InputTransform& transform() const { return transform_; }
  /// That of the transformed weights; null if the inputs are all zeros or too large to square.
  const Sensitivity* sensitivity() const { return sensitivity_ ? &*sensitivity_ : nullptr; }

  /// Some rows of a weight, transformed and fitted. If their results are added to a residual,
  /// `drift` is what that lacks in the rounded model, and they make up for it too.
  Tensor fitted(const Tensor& rows, const std::optional<Datum>& drift) const;

 private:
  double shareThatHolds(const Datum& errors, const Datum& explained, double freedom) const;

  Backend& backend_;
  InputTransform transform_;
  /// What each row is divided by, so that a few huge ones do not outweigh the rest.
  Datum excess_;
  /// What the layers multiply their weights by, and what that lacks.
  Datum inputs_;
  Datum inputErrors_;
  std::optional<Sensitivity> sensitivity_;
};

}  // namespace pt2opt::precision
