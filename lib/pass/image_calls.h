#pragma once

#include <span>

#include "ir/ops/layer.h"
#include "pass/builder.h"

/// Calls that lay an image out for a matrix product. Each is given its type, since with dynamic
/// sizes the convolution has recorded formulas that could not always be derived.
namespace pt2opt {

/// A new tensor on the CPU, or a view of all of one.
TensorType rowMajorType(DType dtype, std::vector<SymInt> sizes);

/// A view with the channels in the last dimension, and one with them back in the second.
Value& withChannelsLast(const Builder& b, Value& image);
Value& withChannelsSecond(const Builder& b, Value& image);

/// The windows of a row-major [batch, pixels..., channels], as a row-major [batch, places...,
/// taps..., channels]. `places` are the sizes of the convolution's result after its channels.
/// Without taps to add, that is the image itself, and else a copy.
Value& windowsOf(const Builder& b, Value& image, const std::vector<Layer::Slide>& slides,
                 std::span<const SymInt> places);

}  // namespace pt2opt
