#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "eval/backend.h"

/// How far two values are apart, and whether that is too far.
namespace pt2opt {

/// How close a value `b` has to be to the expected value `a`. With nothing set, it needs the same
/// bits and strides.
struct Tolerance {
  bool isExact() const { return !boundsElements() && !leastCosine; }
  bool boundsElements() const { return relative != 0 || absolute != 0; }

  /// Each element is within `absolute + relative * |a|`.
  double relative = 0;
  double absolute = 0;
  /// Floats need at least this cosine, and no new NaN or infinity. For integers, a cosine means
  /// nothing, so at least this share of them has to be equal.
  std::optional<double> leastCosine = std::nullopt;
  /// Two floats, or two integers, may be of different widths.
  bool ignoresDType = false;
  /// Even where the elements may differ, a tensor without gaps or repeats keeps its layout.
  bool keepsDenseLayouts = false;
};

/// The relative and the absolute tolerance for results that may round differently.
constexpr double roundingTolerance(bool computesInNarrowFloats) {
  return computesInNarrowFloats ? 2e-2 : 1e-4;
}

/// Whether `tolerance` lets a tensor of one dtype stand for one of the other.
bool allowsDTypes(const Tolerance& tolerance, DType a, DType b);

/// How far the values of any number of pairs are apart. Each figure is the worst over all pairs,
/// except top1(), which is over all their rows.
struct Difference {
  void include(const Difference& other);
  /// The share of rows whose largest element is at the same place; nothing if there are no rows.
  std::optional<double> top1() const;

  double mostAbsolute = 0;
  double mostRelative = 0;
  /// How the two fail the tolerance; empty if they pass.
  std::string fault;
  /// Both are set if there were numbers to compare. They leave out the places where either is not
  /// finite, or where both hold a mask.
  std::optional<double> cosine = std::nullopt;
  std::optional<double> snrDecibels = std::nullopt;
  /// A row runs along the last dimension. Two rows agree if their argmax is the same.
  int64_t rows = 0;
  int64_t agreeingRows = 0;
  /// Any NaN equals any other, so there the comparison proves nothing.
  bool hasNanOnBothSides = false;
};

Difference compare(Backend& backend, const Datum& a, const Datum& b, const Tolerance& tolerance);

}  // namespace pt2opt
