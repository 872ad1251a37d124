#pragma once

#include <vector>

#include "ir/graph.h"

/// Edits that keep a higher-order call and the inputs of its bodies in step.
namespace pt2opt {

/// Returns the input of `graph` that stands for `outer`, a value of an enclosing graph. Each call
/// in between gets one more operand, unless it passes the value already. Throws an input error if
/// one of those calls is not a HigherOrderCall.
Value& passInto(Graph& graph, Value& outer);

/// Removes the shared operands at `indexes`, which ascend, with their inputs in every body.
void eraseOperands(Node& node, const std::vector<size_t>& indexes);

}  // namespace pt2opt
