#pragma once

#include "ir/graph.h"
#include "ir/tensor/tensor.h"

/// What ExecuTorch and its XNNPACK back end assume of stored tensors, beyond what PyTorch does.
///
/// They do not check these assumptions, and give other numbers or fail where one is false. Any
/// program may be on its way to them, so whatever makes or merges stored tensors asks here first.
namespace pt2opt {

/// Whether XNNPACK would convert `operand` for this call, if it were a stored tensor: give it a
/// scale, or reorder its elements. It does that once, for the first reader, and every other reader
/// gets the same. So such a reader needs a stored input of its own, even if the bytes are shared.
bool convertsForReader(const Node& call, const Value& operand);

/// Whether convertsForReader() holds for any call that reads `value`.
bool hasConvertingReader(const Value& value);

/// Whether ExecuTorch takes a stored tensor with this geometry for channels-last. It makes any
/// other row-major, but carries this layout into the calls that read it, and most kernels fail on a
/// mix.
bool staysChannelsLast(const Geometry& geometry);

/// Whether the call is asked for a result in that layout.
bool convertsToChannelsLast(const Node& call);

/// Whether the dimensions lie in memory in another order than the row-major one.
bool hasOtherDimOrder(const Geometry& geometry);

/// Whether the call's result would take on such an order from a stored operand. ExecuTorch makes
/// that operand row-major, and its kernels then reject the mix.
bool inheritsDimOrder(const Node& call);

/// Whether XNNPACK would read other elements than the tensor's. It takes a contiguous tensor from
/// the start of its storage, whatever its offset.
bool losesOffset(const Tensor& tensor);

}  // namespace pt2opt
