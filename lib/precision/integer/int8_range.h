#pragma once

#include <span>

#include "calibrate/histogram.h"

/// Choosing the range that an activation has in int8.
namespace pt2opt::precision {

/// An int8 stands for `(integer - zeroPoint) * scale`.
struct QParams {
  /// The finest that reaches from `least` to `most`, which lie on both sides of 0.
  static QParams spanning(double least, double most);

  /// It is exact in float32.
  double scale = 1;
  int64_t zeroPoint = 0;
};

/// The range with the least squared error, over all the histograms. A narrower one clips more, but
/// rounds less.
QParams rangeOfLeastError(std::span<const Histogram* const> histograms);

}  // namespace pt2opt::precision
