#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Decomposing `reshape` gives a `clone` and a `view` if the strides may rule out a plain view, as
/// they do for a transposed batch of 2 or more. Where the fixed sizes allow one after all, this
/// makes the two a single `view_copy`, which ExecuTorch plans as a view. In PyTorch it still
/// copies: a product of other strides could round differently.
void mergeCopiesIntoViews(Rewriter& rewriter);

}  // namespace pt2opt
