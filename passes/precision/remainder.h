#pragma once

#include "precision/integer/weight_uses.h"

namespace pt2opt::passes {

/// Tells in the summary how much of the program `quantize` leaves, if that is much, and the chief
/// reasons. It goes by the remarks on the layers that are not among `taken`.
void noteWhatStays(Rewriter& rewriter, const std::vector<precision::WeightUse>& taken);

}  // namespace pt2opt::passes
