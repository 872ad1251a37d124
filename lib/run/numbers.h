#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "eval/backend.h"

/// Looking at the elements of tensors, whatever their dtype.
namespace pt2opt {

inline constexpr double kLargestFloat16 = 65504;

/// A copy with the same strides, which later writes to `tensor` do not reach.
Tensor snapshot(Backend& backend, const Tensor& tensor);

/// Row-major elements as doubles; for complex ones, the real and the imaginary part in turn.
class Reals {
 public:
  Reals(Backend& backend, const Tensor& tensor);

  std::span<const double> all() const {
    return {reinterpret_cast<const double*>(bytes_.data()), count_};
  }

 private:
  Bytes bytes_;
  size_t count_;
};

/// Row-major elements, rounded to floats.
std::vector<float> floatsIn(const Datum& tensor, Backend& backend);

/// Over the finite elements of any number of tensors. Complex ones count by their magnitude.
struct Statistics {
  static Statistics of(Backend& backend, const Tensor& tensor);

  void include(const Statistics& other);
  double mean() const { return sum / static_cast<double>(finiteCount); }
  double absMax() const { return std::max(-min, max); }

  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double sum = 0;
  int64_t finiteCount = 0;
  int64_t nanCount = 0;
  /// Of either sign.
  int64_t infCount = 0;
  int64_t negativeInfCount = 0;
};

}  // namespace pt2opt
