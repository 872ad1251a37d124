#pragma once

#include "ir/copy.h"
#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// Carries out the plan on the rewriter's program, which `map` leads to from that of
/// `quantization`. Returns which calls quantize an activation that is a port.
IdMap<Node, bool> writePlan(const IntegerPlan& plan, const Quantization& quantization,
                            Rewriter& rewriter, const CopyMap& map);

}  // namespace pt2opt::precision
