#pragma once

#include "precision/half/plan.h"

namespace pt2opt::precision {

/// Gives weights and values the dtypes of the plan, and puts a cast wherever a call meets memory of
/// another precision. The bytes of a weight are cast only when they are read, usually to be saved.
/// Returns the number of casts that were added to the graph.
size_t convert(Rewriter& rewriter, const Plan& plan, DType narrow);

}  // namespace pt2opt::precision
