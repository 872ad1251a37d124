#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Whether it is inside an autocast region, be that on or off.
bool isUnderAutocast(const Node& call);

/// A copy of `value` as `dtype`, made before `next`.
Value& castBefore(const Node& next, Value& value, DType dtype, Rewriter& rewriter);

/// For a program that has come to the CPU. Each device has its own list of what autocast computes
/// in float32: CUDA's has `softmax` and `sum`, and the CPU's has not. Wherever a call under
/// autocast would now give another dtype than it did, this adds casts that make it give the same.
void keepRecordedDTypes(Rewriter& rewriter);

}  // namespace pt2opt
