#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Returns the value that stands for `value` in `graph`. Only regions may lie between the two. Each
/// region that the value has to leave gets a result for it, and each that it has to enter an
/// operand.
Value& bringInto(Graph& graph, Value& value, Rewriter& rewriter);

/// Inserts a copy of `value` before `next`, which may be in another region, and returns it.
Value& copyBefore(const Node& next, Value& value, Rewriter& rewriter);

/// Whether a value or a call of the graph itself has this name.
bool definesName(const Graph& graph, std::string_view name);

}  // namespace pt2opt
