#pragma once

#include <vector>

#include "ir/graph.h"

namespace pt2opt {

/// For each call of a graph, and then for its exit, the values that are dead after it. An input
/// that nothing reads is in the first list. Inline constants are in none, since subgraphs read them
/// without being passed them.
using LastUses = std::vector<std::vector<const Value*>>;

LastUses findLastUses(const Graph& graph);

}  // namespace pt2opt
