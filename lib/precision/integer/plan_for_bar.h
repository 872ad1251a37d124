#pragma once

#include "calibrate/search_log.h"
#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// The cheapest plan that the search finds to meet the bar. It notes the price, and remarks on each
/// layer that stays in floats. Throws an input error if no layer can be quantized within the bar.
IntegerPlan planThatMeets(const Judging& judging, Quantization& quantization, Rewriter& rewriter);

/// The error for a search none of whose trials both quantizes a layer and meets the bar. `otherWay`
/// is what else the user could try, if anything.
Error outOfReach(const Bar& bar, std::vector<Trial> trials,
                 FunctionRef<size_t(const Choices&)> countQuantized, const std::string& otherWay);

/// "2 layers in floats (…)".
std::string priceOfFloats(const SearchLog& log);

}  // namespace pt2opt::precision
