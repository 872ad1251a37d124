#pragma once

#include "precision/integer/quantization.h"

namespace pt2opt::precision {

struct LayerSearch {
  /// Its first trial has the most quantized choices.
  SearchResult result;
  /// For the best choices. It corrects biases only if that has measured better.
  IntegerPlan plan;
};

/// Searches among the arithmetics of the layers. What may be rounded is the weight of a static
/// layer, a whole dynamic layer, and each set of activations with one scale.
LayerSearch searchLayers(const Judging& judging, Quantization& quantization, Rewriter& rewriter);

}  // namespace pt2opt::precision
