#pragma once

#include <optional>
#include <vector>

#include "edit/weights.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// New values for weights, with the dtypes, the strides and the sharing of memory that the program
/// has for them. `values` has one entry per weight, which is null if it is to keep its own. So has
/// the answer, in which such a weight is empty unless it moves along with others on its storage.
std::vector<std::optional<Tensor>> layOut(const std::vector<Weight>& weights,
                                          const std::vector<const Tensor*>& values,
                                          Rewriter& rewriter);

}  // namespace pt2opt
