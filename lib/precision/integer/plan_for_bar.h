#pragma once

#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// The cheapest plan that the search finds to meet the bar. It notes the price, and remarks on each
/// layer that stays in floats. Throws an input error if no layer can be quantized within the bar.
IntegerPlan planThatMeets(const Judging& judging, Quantization& quantization, Rewriter& rewriter);

}  // namespace pt2opt::precision
