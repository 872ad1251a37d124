#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// What `simplify` does, but it leaves the calls of every decomposed linear layer. It is for a pass
/// after which nothing folds their transposes, without which XNNPACK takes only a whole layer.
void simplifyAroundLinearLayers(Rewriter& rewriter);

}  // namespace pt2opt::passes
