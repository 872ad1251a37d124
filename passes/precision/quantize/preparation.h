#pragma once

#include "precision/integer/integer_layers.h"

namespace pt2opt::passes {

/// Clears the way from layer to layer for static int8. It removes the calls that do nothing, turns
/// calls such as `relu_` into their out-of-place forms where nobody can tell, joins decomposed
/// activation functions, applies the target's rules, and folds batch norms.
void prepareForStaticInt8(Rewriter& rewriter, const precision::Scheme& scheme);

/// For `_int_mm`, which reads and writes pixels with their channels side by side: folds batch norms
/// and lays images out channels-last, as `fast` would have.
void prepareConvolutions(Rewriter& rewriter, const precision::Scheme& scheme);

}  // namespace pt2opt::passes
