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

/// PyTorch checks the sizes of `inputs` in order, and rejects every call if a size such as
/// `(s0 + 1)//2` comes before the input with `s0`. Such a size of `input` gets a symbol of its own,
/// and the calls read `input` through a view that has the old sizes, and so checks them.
void makeSizesCheckable(Value& input, const std::vector<Value*>& inputs, Rewriter& rewriter);

/// Warns of what a caller would not expect of `input`: that it is ignored, or that it needs certain
/// strides.
void warnOfPitfalls(const Value& input, Reporter& report);

}  // namespace pt2opt
