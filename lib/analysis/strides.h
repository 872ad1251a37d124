#pragma once

#include "analysis/analysis.h"

/// The rules for trust in strides, and for regularity. Each rule also checks that the record is
/// what it predicts: an earlier fold may have replaced an operand by one that is laid out
/// otherwise.
namespace pt2opt {

struct StrideFacts {
  /// The recorded strides are the real ones, except perhaps those of dimensions of size 1.
  bool areRecorded = false;
  Regularity regularity = Regularity::Unknown;
};

/// What is known of the strides of a tensor that a known call gives. `sizes` is the trust in its
/// sizes.
StrideFacts strideFactsOf(const Value& result, Trust sizes, const Analysis& analysis);

/// Whether a size is 1, or is symbolic and so may be 1.
bool mayHaveUnitSize(const TensorType& type);

Regularity regularityOf(const Geometry& geometry);
/// The regularity of a tensor whose recorded `type` has Trust::Strides. It is at least `known`.
Regularity regularityOf(const TensorType& type, Regularity known);

/// The regularity of `base.view(...)`. `sizes` is the view's type if its sizes can be trusted, or
/// else null.
Regularity regularityOfView(const Value& base, const TensorType* sizes, const Analysis& analysis);

}  // namespace pt2opt
