#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Whether the call is inside an autocast region, enabled or not.
bool isUnderAutocast(const Node& call);

/// Adds casts wherever a call under autocast would give another dtype on the CPU than it gave on
/// its old device. Each device has its own list of the operators that autocast computes in float32:
/// that of CUDA has `softmax` and `sum`, and that of the CPU does not.
void keepRecordedDTypes(Rewriter& rewriter);

}  // namespace pt2opt
