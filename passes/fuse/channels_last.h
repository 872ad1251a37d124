#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Makes the weights that an earlier run of `channels-last` has stored row-major again. No call
/// that follows them depends on their layout.
void undoChannelsLast(Rewriter& rewriter);

}  // namespace pt2opt::passes
