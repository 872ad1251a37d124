#pragma once

#include "precision/integer/integer_layers.h"

namespace pt2opt::passes {

/// Tells in the summary how much of the program `quantize` cannot take, if that is much, and the
/// chief reasons. It goes by the remarks on layers, and returns those reasons.
std::vector<std::string> noteWhatStays(Rewriter& rewriter,
                                       const std::vector<precision::IntegerLayer>& layers);
/// For a delegate that takes only integers, once the plan is written.
void warnOfCallsOutside(Rewriter& rewriter, const Target& target);

}  // namespace pt2opt::passes
