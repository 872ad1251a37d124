#pragma once

#include "analysis/analysis.h"

/// Memory that only one value can reach.
///
/// In `y = relu_(view(mm(a, b)))`, nothing but `y` leads to the memory of the product, provided
/// that the product and its view have no other users. Then no one can tell that `y` is a view, or
/// that `relu_` wrote.
namespace pt2opt {

/// Whether just one call reads the value's elements. Calls that read only its sizes do not count.
bool hasOneReader(const Value& value);

/// Whether the value's memory is allocated by a call of its graph, and reaches the value through
/// aliases that have one reader each.
bool ownsMemory(const Value& value, const Analysis& analysis);

/// Whether the call is pure, or would be but for a write to memory that only its result reaches.
bool actsAsFunction(const Node& call, const Analysis& analysis);

}  // namespace pt2opt
