#pragma once

#include "calibrate/row_sampler.h"
#include "precision/integer/integer_layers.h"

namespace pt2opt::precision {

/// Decides how the inputs of the layers get into `_int_mm`: which are unsigned, which are rounded
/// once for several layers, and how they are transformed first. It takes the rows out of `samples`.
void planInputs(IntegerLayers& integers, RowSampler& samples, Rewriter& rewriter);

}  // namespace pt2opt::precision
