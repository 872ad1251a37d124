#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "eval/backend.h"

/// How far two values are apart, and whether that is too far.
namespace pt2opt {

/// What `b` has to meet to pass for `a`. With nothing set, it needs the same bits and strides.
struct Tolerance {
  bool isExact() const { return !boundsElements() && !leastCosine; }
  bool boundsElements() const { return relative != 0 || absolute != 0; }

  /// Each element is within `absolute + relative * |a|`.
  double relative = 0;
  double absolute = 0;
  /// Floats have no new NaN or infinity, and at least this cosine. Integers have no direction, so
  /// at least this share of them is equal.
  std::optional<double> leastCosine = std::nullopt;
  /// Two floats, or two integers, may be of different widths.
  bool ignoresDType = false;
  /// Even where the elements may differ, a tensor without gaps or repeats keeps its layout.
  bool keepsDenseLayouts = false;
};

/// Whether `tolerance` lets a tensor of one dtype stand for one of the other.
bool allowsDTypes(const Tolerance& tolerance, DType a, DType b);

/// Over any number of pairs of values: the worst of each figure, but for `top1`.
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
  /// Along the last dimension.
  int64_t rows = 0;
  int64_t agreeingRows = 0;
  /// Any NaN equals any other, so there the comparison proves nothing.
  bool hasNanOnBothSides = false;
};

Difference compare(Backend& backend, const Datum& a, const Datum& b, const Tolerance& tolerance);

}  // namespace pt2opt
