#pragma once

#include <vector>

#include "pass/rewriter.h"

namespace pt2opt {

/// Gives `inputs`, which were values in the middle of a program, types that a caller can meet.
///
/// A caller can give a size `s0`, but not `(s0 - 1)//2 + 1` where no input has `s0`, nor a size
/// that depends on data. Each such size gets a symbol of its own, and the calls for which `stays`
/// holds get their types anew. `others` are the old inputs that the program keeps.
void retypeAsInputs(const std::vector<Value*>& inputs, const std::vector<Value*>& others,
                    FunctionRef<bool(const Node&)> stays, Rewriter& rewriter);

/// Warns of what a caller would not expect of `input`, which is one of `inputs`: that it is
/// ignored, that it needs certain strides, or that `unflatten` cannot check its sizes.
void warnOfPitfalls(const Value& input, const std::vector<Value*>& inputs, Listener& listener);

}  // namespace pt2opt
