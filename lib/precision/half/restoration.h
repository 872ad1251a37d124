#pragma once

#include "calibrate/calibration.h"
#include "precision/half/blocklist.h"

namespace pt2opt::precision {

/// Adds the calls that hurt most to `blocklist`, until the results on the calibration inputs reach
/// `leastCosine`, and notes what that has cost. Throws an input error if even float32 throughout
/// would not do.
void restoreAccuracy(Rewriter& rewriter, const Request& request, Calibration& calibration,
                     double leastCosine, Blocklist& blocklist);

}  // namespace pt2opt::precision
