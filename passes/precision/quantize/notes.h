#pragma once

#include "precision/integer/quantization.h"

/// What `quantize` tells in the summary.
namespace pt2opt::passes {

/// Tells in the summary how much of the program `quantize` cannot take, if that is much, and the
/// chief reasons. It goes by the remarks on layers, and returns those reasons.
std::vector<std::string> noteWhatStays(Rewriter& rewriter,
                                       const std::vector<precision::IntegerLayer>& layers);
/// How much is in integers, and which weight has lost most.
void noteResult(const precision::IntegerPlan& plan, const precision::Quantization& quantization,
                Rewriter& rewriter);
/// It also tells the check, which then allows for such results.
void noteCopiedResults(const precision::IntegerPlan& plan,
                       const precision::Quantization& quantization, Reporter& report);
void noteInstructions(const Target& target, Reporter& report);
/// For a delegate that takes only integers, once the plan is written.
void warnOfCallsOutside(Rewriter& rewriter, const Target& target);

}  // namespace pt2opt::passes
