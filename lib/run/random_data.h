#pragma once

#include "eval/backend.h"

/// Made-up numbers, for inputs, for weights and for the trial of a rule.
namespace pt2opt {

/// The kinds of data to draw. Each shows mistakes that the others hide.
enum class Filling : uint8_t {
  /// Normally distributed, so of both signs.
  Normal,
  /// For logarithms and roots, where a negative number only gives NaN on both sides.
  Positive,
  /// Large enough to pass the bounds of a clamp.
  Large,
  /// With zeros and ties. Its integers are 0 and 1, which are valid as most indices.
  Round,
  /// Normally distributed, but for some NaN.
  Nan,
};

/// Row-major numbers that suit a tensor of `dtype`, from the back end's generator. They come as
/// float32, complex64 or int64, so that they can be scaled or clamped before they are cast.
Datum randomData(Backend& backend, DType dtype, const Dims& sizes, Filling filling);

/// float32, evenly spread from `least` to `most`.
Datum uniformData(Backend& backend, const Dims& sizes, double least, double most);

}  // namespace pt2opt
