#pragma once

#include "measure/example.h"

/// What Arm's compiler, Vela, sets aside for an activation and for a call.
namespace pt2opt {

/// A float takes one byte, or two if the program quantizes it to int16.
int64_t bytesOnNpu(const Value& value, const Example& example);
/// What the call needs while it runs, beyond its operands and the `resultBytes`.
int64_t scratchOnNpu(const Node& call, int64_t resultBytes, const Example& example);

}  // namespace pt2opt
