#pragma once

#include <optional>
#include <vector>

#include "pass/rewriter.h"
#include "passes/edit/set_weights/weights.h"

namespace pt2opt {

/// Returns the new tensor for each weight, with the dtype, the strides and the sharing of memory
/// that the program has for it. `values` has one entry per weight, which is null if the weight is
/// to keep its values. Such a weight gets no new tensor, unless it shares a storage with one that
/// does.
std::vector<std::optional<Tensor>> layOut(const std::vector<Weight>& weights,
                                          const std::vector<const Tensor*>& values,
                                          Rewriter& rewriter);

}  // namespace pt2opt
