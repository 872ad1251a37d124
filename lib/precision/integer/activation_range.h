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

/// Those that hold only zeros count for nothing. If all do, the range is a guess.
using Histograms = std::span<const Histogram* const>;

/// The range in int8 with the least squared error, over all the histograms. A narrower one clips
/// more, but rounds less.
QParams rangeOfLeastError(Histograms histograms);
/// The range in int8 that clips nothing, and reaches `headroom` times as far.
QParams rangeOfAll(Histograms histograms, double headroom);
/// Its zero point is 0, as TOSA demands. It has steps to spare, so it leaves room for inputs that
/// go beyond those of the calibration.
QParams rangeInInt16(Histograms histograms);
/// The same for the operand of a table, whose straight pieces get longer with the range. Its scale
/// is a power of two, so that they meet at whole numbers, where functions have their kinks.
QParams rangeOfTable(Histograms histograms);

/// How far the table for an int16 operand with this scale is off at most, on the elements that
/// calibration has seen. It is infinite if one of them shares its piece with a pole.
double errorOfTable(const Node& call, const Histogram& operand, double scale, Backend& backend);

}  // namespace pt2opt::precision
