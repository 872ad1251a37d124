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

/// For a range that is not to clip, but cannot afford much room.
constexpr double kSlightHeadroom = 1.125;

/// Those that hold only zeros count for nothing. If all do, the range is a guess.
using Histograms = std::span<const Histogram* const>;

/// The range in int8 with the least squared error, over all the histograms. A narrower one clips
/// more, but rounds less.
QParams rangeOfLeastError(Histograms histograms);
/// The range in int8 that clips nothing, and reaches `headroom` times as far.
QParams rangeOfAll(Histograms histograms, double headroom);
/// The same in int16. Its zero point is 0, as TOSA demands.
QParams rangeInInt16(Histograms histograms, double headroom);

/// Whether a table of straight pieces over the int16 `range` gives what the call does, to within
/// 1%. PyTorch's simulation computes the function itself, so no check would tell.
bool tableIsFaithful(const Node& call, const Histogram& operand, const QParams& range,
                     Backend& backend);

}  // namespace pt2opt::precision
