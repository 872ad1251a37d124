#pragma once

#include "ir/ops/layer.h"
#include "pass/rewriter.h"

namespace pt2opt::passes {

using MayFold = FunctionRef<bool(const Layer&, const Node& norm)>;

/// What `fold-batch-norm` does, for those pairs that the caller allows.
void foldBatchNorms(Rewriter& rewriter, MayFold mayFold);

}  // namespace pt2opt::passes
