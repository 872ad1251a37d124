#pragma once

#include <span>

#include "calibrate/histogram.h"

/// Choosing the range that an activation has as integers.
namespace pt2opt::precision {

/// An integer stands for `(integer - zeroPoint) * scale`.
struct QParams {
  /// The finest int8 that reaches from `least` to `most`, which lie on both sides of 0.
  static QParams spanning(double least, double most);

  int64_t least() const { return dtype == DType::Int16 ? INT16_MIN : INT8_MIN; }
  int64_t most() const { return -least() - 1; }

  /// It is exact in float32.
  double scale = 1;
  int64_t zeroPoint = 0;
  DType dtype = DType::Int8;
};

using Histograms = std::span<const Histogram* const>;

/// The range in int8 with the least squared error, over all the histograms. A narrower one clips
/// more, but rounds less.
QParams rangeOfLeastError(Histograms histograms);
/// The range in int8 that clips nothing, and reaches `headroom` times as far.
QParams rangeOfAll(Histograms histograms, double headroom);
/// Its zero point is 0, as TOSA demands. It has steps to spare, so it leaves room for inputs that
/// go beyond those of the calibration.
QParams rangeInInt16(Histograms histograms);

/// Whether a table of straight pieces over the int16 `range` gives what the call does, to far less
/// than a step of int8. PyTorch's simulation computes the function itself, so no check would tell.
bool tableIsFaithful(const Node& call, const Histogram& operand, const QParams& range,
                     Backend& backend);

}  // namespace pt2opt::precision
