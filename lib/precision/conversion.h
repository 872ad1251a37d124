#pragma once

#include "precision/plan.h"

namespace pt2opt::precision {

/// Gives weights and values the dtypes of the plan, and puts a cast wherever a call meets memory of
/// another precision. A weight is cast when it is written out. Returns the number of casts.
size_t convert(Rewriter& rewriter, const Plan& plan, DType narrow);

}  // namespace pt2opt::precision
