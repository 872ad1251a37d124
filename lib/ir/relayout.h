#pragma once

#include <string_view>
#include <vector>

#include "ir/tensor.h"
#include "support/functional.h"

namespace pt2opt {

/// Hands over the elements of `tensor` in row-major order, a piece at a time.
void streamElements(const Tensor& tensor, FunctionRef<void(std::string_view)> consume);

/// The same values under other strides, at offset 0. They are moved only when they are read.
Tensor withStrides(const Tensor& tensor, Dims strides);

/// Writes the elements of `source` to those of `target`, whose storage has to be in memory and
/// nobody else's. Both have the same dtype and sizes.
void copyInto(const Tensor& target, const Tensor& source);

/// `tensor` itself if it is contiguous, else a row-major copy that is made when it is read.
Tensor asContiguous(const Tensor& tensor);

/// Moves `tensors`, which are all that there are on one storage, onto just the parts of it that
/// they read, if that saves anything. Those that overlap go on sharing.
bool trimStorage(std::vector<Tensor*> tensors);

/// Whether both have the same dtype, sizes and element bytes, whatever their strides.
bool haveSameElements(const Tensor& a, const Tensor& b);

}  // namespace pt2opt
