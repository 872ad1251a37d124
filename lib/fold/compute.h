#pragma once

#include <optional>

#include "fold/plan.h"

namespace pt2opt {

/// Computes the plan's stores, and runs the checks that it drops. Returns the values of the
/// data-dependent symbols whose defining calls go; or nothing, after adding to `refusals`.
std::optional<SymbolValues> computeStores(Rewriter& rewriter, const FoldPolicy& policy,
                                          const Timeline& timeline, FoldPlan& plan,
                                          Refusals& refusals);

}  // namespace pt2opt
