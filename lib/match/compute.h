#pragma once

#include <unordered_map>

#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt::match {

using Data = std::unordered_map<const Value*, Datum>;

/// Runs the calls between the values in `known` and `value`, and adds their results to `known`.
/// No call may allocate a block of more than `mostBytes`.
Datum compute(const Value& value, Data& known, Backend& backend,
              uint64_t mostBytes = limits::kRunBytes);

}  // namespace pt2opt::match
