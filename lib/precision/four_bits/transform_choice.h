#pragma once

#include <span>

#include "precision/integer/rounding.h"

namespace pt2opt::precision {

/// What to do to the input of some layers whose weights are to be rounded to `grid`. `inputs` are
/// rows of it, and may be empty.
///
/// It smooths and rotates, which suits the bell-shaped weights of a trained model, unless a sample
/// rounds clearly better without. So weights that were trained on a grid stay on it.
InputTransform transformFor(std::span<const float> inputs, const WeightSummary& weights, Grid grid,
                            Backend& backend);

}  // namespace pt2opt::precision
