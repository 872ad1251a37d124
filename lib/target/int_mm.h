#pragma once

#include "analysis/obstacle.h"
#include "ir/ops/layer.h"
#include "ir/tensor/tensor.h"

namespace pt2opt {

/// Why a linear layer or a convolution cannot be computed by `aten._int_mm` on a CPU, or would be
/// slower that way. `matrix` is its weight, with a row for each output channel.
Obstacle whyNotIntMm(const Layer& layer, const Tensor& matrix);

/// Whether a call of `aten._int_mm` has the signed operands that CUDA demands, and as far as they
/// are fixed, the sizes.
bool fitsIntMmOfCuda(const Node& call);

}  // namespace pt2opt
