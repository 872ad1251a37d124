#pragma once

#include "pass/builder.h"
#include "precision/integer/activation_range.h"

/// The calls that take an activation from floats to integers, and back.
namespace pt2opt::precision {

/// `quantize_per_tensor` to integers, or `dequantize_per_tensor` to float32.
Value& converted(const Builder& b, Value& value, DType dtype, const QParams& qparams);
/// The one, and then the other.
Value& rounded(const Builder& b, Value& floats, const QParams& qparams);
/// A call that changes nothing beside a conversion with these `qparams`.
Value& clampedTo(const Builder& b, Value& floats, const QParams& qparams);

/// For the int8 side of a layer that has int16 on the other. Each step is cut in three: with an odd
/// number, to round twice is to round once. With 1, Vela would merge the two conversions, and
/// crash.
QParams widened(const QParams& qparams);

/// The integers of a constant, now.
Tensor quantized(const Tensor& floats, const QParams& qparams, Backend& backend);

}  // namespace pt2opt::precision
