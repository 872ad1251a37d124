#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/tensor/geometry.h"

namespace pt2opt {

/// The multiplications in the matrix products that PyTorch makes of an einsum. It contracts the
/// operands two at a time: from the left, or else the pairs that `path` lists.
/// The answer is 0 if the arguments do not fit together.
int64_t multiplicationsOfEinsum(std::string_view equation, const std::vector<Dims>& operands,
                                const Dims& path);

}  // namespace pt2opt
