#pragma once

#include "calibrate/calibration.h"
#include "precision/half/blocklist.h"

namespace pt2opt::precision {

/// Adds the calls that hurt most to `blocklist`, until the results meet the bar, and notes what
/// that has cost. Throws an input error if even float32 throughout would not do.
void restoreAccuracy(Rewriter& rewriter, const Request& request, const Judging& judging,
                     Blocklist& blocklist);

}  // namespace pt2opt::precision
