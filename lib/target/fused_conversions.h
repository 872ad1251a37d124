#pragma once

#include "ir/graph.h"

namespace pt2opt {

/// Whether a back end with integer kernels never holds the call's result, which is there only to
/// spell such a kernel: a dequantized weight, the dequantized operand of a kernel, or the floats
/// that a kernel's result is quantized from.
bool isFusedIntoIntegerKernel(const Node& call);

}  // namespace pt2opt
