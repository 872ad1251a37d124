#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "calibrate/input_moments.h"
#include "eval/backend.h"
#include "precision/integer/input_transform.h"

/// Turning a matrix of floats into integers and scales.
namespace pt2opt::precision {

/// The numbers that a weight is rounded to: an integer times the scale of its group.
struct Grid {
  int64_t least() const { return isSymmetric ? -most() : -most() - 1; }
  int64_t most() const { return (int64_t{1} << (bits - 1)) - 1; }

  int bits = 8;
  /// How many neighbours in a row share a scale.
  int64_t group = 0;
  bool isSymmetric = false;
};

struct RoundedMatrix {
  /// int8, with the sizes of the matrix.
  Tensor integers;
  /// float32[rows, groups]. Each is positive, and exact in bfloat16, to which both targets round.
  Tensor scales;
  /// The norm of the error, relative to that of the exact numbers. With a sensitivity, these are
  /// the layer's results on its samples. Without one, they are the weights.
  double error = 0;
  /// The matrix times the means that a transform takes from its input; empty without such means.
  std::vector<float> offsets = {};
};

/// Rounds the matrix that the `transform` of its input calls for.
///
/// With a `sensitivity`, rounds so that the layer's results change least. With null, rounds each
/// weight to its nearest step. `leastScales` has a bound for each row, or is empty. The integers
/// are written straight to `spill`. Returns nothing if the matrix holds NaN or infinity.
std::optional<RoundedMatrix> roundToGrid(const Tensor& matrix, Grid grid,
                                         const InputTransform& transform,
                                         const Sensitivity* sensitivity,
                                         std::span<const float> leastScales, Spill& spill,
                                         Backend& backend);

/// Gives the rows to round in the place of some rows of a matrix.
using RowMaker = FunctionRef<Tensor(int64_t firstRow, const Tensor& rows)>;

/// The same for what `make` makes of the matrix, which is never in memory as a whole.
std::optional<RoundedMatrix> roundToGrid(const Tensor& matrix, Grid grid, RowMaker make,
                                         const Sensitivity* sensitivity, Spill& spill,
                                         Backend& backend);

/// Puts in the place of each weight the number that it would be rounded to without a sensitivity.
void roundToNearest(std::span<float> rows, Grid grid);

/// Rounds activations as XNNPACK does: each row to 256 steps from its least to its largest number.
void roundPerToken(std::span<float> rows, int64_t columns);

}  // namespace pt2opt::precision
