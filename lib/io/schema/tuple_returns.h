#pragma once

#include "ir/program.h"

/// In PyTorch's graph a call gives either one value or a tuple. Results are flat in the IR, so one
/// value and a tuple of one look alike. Only two flags in the passthrough JSON tell them apart:
/// `is_hop_single_tensor_return` on a call, and `is_single_tensor_return` on a subgraph.
namespace pt2opt {

class MutableNode;

/// Whether there is exactly one return value, and it is neither a list nor None.
bool isOneValue(const std::vector<Return>& returns);
/// Whether the call's node in PyTorch's graph is a tuple or list, which `getitem` nodes take apart.
bool givesTuple(const Node& call);

/// Sets both flags for a call that is new or whose results have changed, and for its subgraphs. It
/// replaces the call's passthrough, and ungroups a list that a HigherOrderCall returns.
void setTupleFlags(MutableNode call, const Origin& origin);

}  // namespace pt2opt
