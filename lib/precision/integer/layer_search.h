#pragma once

#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// The cheapest choices that meet the bar. It notes their price, and remarks on each layer that
/// they leave in floats. It also settles whether biases are corrected. Throws an input error if no
/// layer can be quantized within the bar.
Choices choicesThatMeet(const Judging& judging, Quantization& quantization, Rewriter& rewriter);

}  // namespace pt2opt::precision
