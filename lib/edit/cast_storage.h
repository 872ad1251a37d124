#pragma once

#include "eval/backend.h"

namespace pt2opt {

/// A contiguous tensor with the same values in another dtype. The values are cast a piece at a time
/// as they are written out, so that no whole weight has to be in memory.
Tensor castOnDemand(const Tensor& tensor, DType dtype, Backend& backend);

}  // namespace pt2opt
