#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// What stands for `value` in `graph`, where only regions lie between the two. It adds results to
/// those that the value has to leave, and operands to those that it has to enter.
Value& bringInto(Graph& graph, Value& value, Rewriter& rewriter);

/// A copy of `value`, made before `next`, which may be in another region.
Value& copyBefore(const Node& next, Value& value, Rewriter& rewriter);

/// Whether a value or a call of the graph itself has this name.
bool definesName(const Graph& graph, std::string_view name);

}  // namespace pt2opt
