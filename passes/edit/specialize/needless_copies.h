#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Decomposing `reshape` gives a `clone` and a `view` if the strides may rule out a plain view, as
/// they do for a transposed batch of 2 or more. Where the fixed sizes allow a view after all, this
/// merges the two into one `view_copy`, which ExecuTorch plans as a view. It is not a plain `view`,
/// because in PyTorch a matrix product could round differently on the other strides.
void mergeCopiesIntoViews(Rewriter& rewriter);

}  // namespace pt2opt
