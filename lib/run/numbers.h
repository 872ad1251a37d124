#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include "eval/backend.h"

/// Looking at the elements of tensors, whatever their dtype.
namespace pt2opt {

/// A copy with the same strides, which later writes to `tensor` do not reach.
Tensor snapshot(Backend& backend, const Tensor& tensor);

/// Over the finite elements of any number of tensors. Complex ones count by their magnitude.
struct Statistics {
  void add(Backend& backend, const Tensor& tensor);
  double mean() const { return sum / static_cast<double>(finiteCount); }
  double absMax() const { return std::max(-min, max); }

  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double sum = 0;
  int64_t finiteCount = 0;
  int64_t nanCount = 0;
  int64_t infCount = 0;
};

/// `b` passes if `|a - b| <= absolute + relative * |a|`. With both zero it has to have the same
/// bits.
struct Tolerance {
  bool isExact() const { return relative == 0 && absolute == 0; }

  double relative = 0;
  double absolute = 0;
};

struct Difference {
  void include(const Difference& other);

  double mostAbsolute = 0;
  double mostRelative = 0;
  /// How the two fail the tolerance; empty if they pass.
  std::string fault;
};

/// Any NaN equals any other.
Difference compare(Backend& backend, const Datum& a, const Datum& b, const Tolerance& tolerance);

}  // namespace pt2opt
