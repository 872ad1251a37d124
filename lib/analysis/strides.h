#pragma once

#include "analysis/analysis.h"

/// The rules for trust in strides, and for regularity. Each rule also checks that the record is
/// what it predicts: an earlier fold may have replaced an operand by one that is laid out
/// otherwise.
namespace pt2opt {

struct StrideFacts {
  /// The record is right, but for dimensions of size 1.
  bool areRecorded = false;
  Regularity regularity = Regularity::Unknown;
};

/// For a tensor result of a known call, whose sizes have the trust `sizes`.
StrideFacts strideFactsOf(const Value& result, Trust sizes, const Analysis& analysis);

bool mayHaveUnitSize(const TensorType& type);

Regularity regularityOf(const Geometry& geometry);
/// All that follows for a tensor whose record has Trust::Strides, given what is `known` already.
Regularity regularityOf(const TensorType& type, Regularity known);

/// That of `base.view(...)`. `sizes` is its type if those sizes can be trusted, or else null.
Regularity regularityOfView(const Value& base, const TensorType* sizes, const Analysis& analysis);

}  // namespace pt2opt
