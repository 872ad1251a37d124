#pragma once

#include <string_view>
#include <vector>

#include "ir/tensor/tensor.h"
#include "support/functional.h"

namespace pt2opt {

/// Hands over the elements of `tensor` in row-major order, a piece at a time.
void streamElements(const Tensor& tensor, FunctionRef<void(std::string_view)> consume);

/// A tensor with the same values, laid out with `strides` at offset 0. The elements are copied only
/// when its storage is read.
Tensor withStrides(const Tensor& tensor, Dims strides);

/// Copies the elements of `source` into `target`, which has the same dtype and sizes. The storage
/// of `target` has to be in memory, and must not be shared.
void copyInto(const Tensor& target, const Tensor& source);

/// `tensor` itself if it is contiguous, else a row-major copy that is made when it is read.
Tensor asContiguous(const Tensor& tensor);

/// Whether its elements fill its storage exactly, so that its values and strides are enough to
/// rebuild that storage. The tensor has to have values.
bool coversStorage(const Tensor& tensor);

/// Cuts a storage down to the parts that `tensors` read, which have to be all the tensors on it.
/// Tensors that overlap or touch go on sharing a storage, and the others get one each. Returns
/// false, and changes nothing, if that would leave the storage whole or if a dtype is unknown.
bool trimStorage(std::vector<Tensor*> tensors);

/// Whether both have the same dtype, sizes and element bytes, whatever their strides.
bool haveSameElements(const Tensor& a, const Tensor& b);

}  // namespace pt2opt
