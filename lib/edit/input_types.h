#pragma once

#include <vector>

#include "pass/rewriter.h"

namespace pt2opt {

/// Makes the types of values from the middle of a program fit for inputs.
///
/// A caller can give a size `s0`, but not `(s0 - 1)//2 + 1` where no input has `s0`, nor a size
/// that depends on data. Each such size gets a symbol of its own, and the calls that `stay` get
/// their types anew. `others` are the inputs that the program keeps.
void retypeAsInputs(const std::vector<Value*>& inputs, const std::vector<Value*>& others,
                    FunctionRef<bool(const Node&)> stays, Rewriter& rewriter);

/// Tells what a caller would not expect of `input`, which is one of `inputs`: that it is ignored,
/// that it has to be laid out in some way, or that `unflatten` cannot check its sizes.
void warnOfPitfalls(const Value& input, const std::vector<Value*>& inputs, Listener& listener);

}  // namespace pt2opt
