#pragma once

#include <cstdint>

#include "measure/example.h"

namespace pt2opt {

/// The floating-point operations of one call, without those of its subgraphs.
///
/// As in `torch.utils.flop_counter`, only matrix products, convolutions and attention count, with
/// two for each multiplication. An operator of the training IR counts as what it decomposes to.
/// The answer is 0 where sizes depend on data.
int64_t flopsOf(const Node& call, const Example& example);

/// Whether an operator may multiply matrices in a way that flopsOf() has no formula for.
bool hasUncountedFlops(const std::string& op);

}  // namespace pt2opt
