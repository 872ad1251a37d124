#pragma once

#include "calibrate/calibration.h"
#include "precision/integer/integer_layers.h"

namespace pt2opt::passes {

/// Evens out the channels of the activations between two layers, if that measures better.
///
/// An activation has one scale, which leaves few steps to a channel that is far smaller than the
/// others. If only a `relu` or nothing lies between two layers, the first can scale that channel up
/// and the second scale it down again (Nagel et al., 2019). The factors are powers of two, so in
/// floats the results stay as they were.
void equalizeIfBetter(Rewriter& rewriter, const precision::Scheme& scheme,
                      const std::vector<Batch>& calibrating, const Judging& judging);

}  // namespace pt2opt::passes
