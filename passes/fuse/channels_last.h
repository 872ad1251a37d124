#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Makes the weights that an earlier run of `channels-last` has stored row-major again. No call
/// that follows them depends on their layout.
void undoChannelsLast(Rewriter& rewriter);

/// What `channels-last` does, for the convolutions that `mayChange`. It says nothing of the others.
void convertToChannelsLast(Rewriter& rewriter, FunctionRef<bool(const Node&)> mayChange);

}  // namespace pt2opt::passes
