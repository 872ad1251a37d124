#pragma once

#include <functional>
#include <unordered_map>

#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt {

using KnownData = std::unordered_map<const Value*, Datum>;

/// Runs the calls between the values in `known` and `wanted`, and adds their results to `known`.
/// They have to be pure: lib/fold is for calls that write. No call may allocate a block of more
/// than `mostBytes`. `resolve` gives the value that one stands for across the edge of a subgraph.
Datum compute(const Value& wanted, KnownData& known, Backend& backend,
              uint64_t mostBytes = limits::kRunBytes,
              FunctionRef<const Value&(const Value&)> resolve = std::identity());

}  // namespace pt2opt
