#pragma once

#include <cstdint>

/// How far a recorded type can be relied on.
///
/// Export records what it expects of each value, and it can be wrong in two ways. It takes every
/// dynamic size to be at least 2, though callers may pass 0 and 1: there `squeeze()` drops another
/// dimension, and `x[:2]` is shorter than recorded. And it predicts strides with kernels of its
/// own, which lay some results out differently. Whatever is computed from such a value may be
/// recorded wrongly too.
namespace pt2opt {

/// The parts of a value's recorded type that hold on every call. Each includes those before it.
enum class Trust : uint8_t {
  Nothing,
  /// Even this can be lost: a tensor that turns out 0-dim promotes differently.
  DType,
  Rank,
  /// For a number, the expression that it equals.
  Sizes,
  /// Those of the dimensions that are longer than 1. For the others, see Regularity.
  Strides,
};

/// What is known of a tensor's real strides without its record.
///
/// The stride of a dimension of size 1 addresses nothing, so records are careless about it. Yet it
/// decides whether a convolution runs channels-last, and how a matrix product sums.
enum class Regularity : uint8_t {
  Unknown,
  /// A dimension of size 1 has the size times the stride of the next one, or 1 if it is the last.
  /// So two regular tensors with the same sizes and the same elements have the same strides.
  Regular,
  /// Regular and contiguous, as a new tensor is by default.
  RowMajor,
};

}  // namespace pt2opt
