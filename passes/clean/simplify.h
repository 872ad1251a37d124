#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// What `simplify` does, but it leaves the calls of every decomposed linear layer. XNNPACK takes
/// such a layer only if it is whole or its transpose is folded, and the caller will not fold.
void simplifyAroundLinearLayers(Rewriter& rewriter);

}  // namespace pt2opt::passes
