#pragma once

#include <span>
#include <string>

#include "eval/backend.h"

/// Reading a weight of any size in little memory, and on all cores.
namespace pt2opt::precision {

using BlockReader = FunctionRef<void(int64_t firstRow, std::span<const float> elements)>;

/// A matrix may have further dimensions, which are then part of its rows.
int64_t columnsOf(const Tensor& matrix);

/// Calls `read` with the rows of a matrix of floats, a few at a time and as row-major float32. The
/// blocks are the same for any number of threads, but come in any order, and several at once.
void forEachBlockOfRows(const Tensor& matrix, Backend& backend, BlockReader read);

/// Calls `read` with up to a thousand rows of a matrix at a time, in order. They are enough for a
/// quick product, and only they are in memory if the matrix is row-major.
void forEachSlabOfRows(const Tensor& matrix,
                       FunctionRef<void(int64_t firstRow, const Tensor& rows)> read);

/// Numbers as a tensor of float32.
Tensor vectorOf(std::span<const float> numbers);
Tensor matrixOf(std::span<const float> rows, int64_t columns);

/// The largest absolute value. It is NaN if any number is, and else infinite if any is.
float largestMagnitude(std::span<const float> numbers);

struct Magnitude {
  /// Among the finite elements.
  float largest = 0;
  bool isFinite = true;
};

Magnitude magnitudeOf(const Tensor& tensor, Backend& backend);

/// The error that both passes throw for a weight that holds NaN or infinity.
Error nonFiniteWeight(const std::string& fqn);

}  // namespace pt2opt::precision
