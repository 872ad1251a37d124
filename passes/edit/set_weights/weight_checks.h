#pragma once

#include <string>
#include <vector>

#include "pass/rewriter.h"
#include "passes/edit/set_weights/weights.h"

/// The ways in which a program may not be right for new weights, though their sizes fit. Each
/// function throws an input error that names the tensor.
namespace pt2opt::passes {

Error refusalOfFolded(const std::vector<std::string>& folded);

/// The notes say whether weights were folded. A file that PyTorch has saved again has none, and
/// then the names of the folded tensors tell.
void refuseFolded(const Program& program, const WeightNotes& notes);

/// `values` are to become those of the tensor `fqn`, which a pass has assumed to be as `noted`.
void refuseOtherValues(const std::string& fqn, const Tensor& values,
                       const WeightNotes::Checksum& noted, Backend& backend);

/// `values` are about to be cast to the dtype of `weight`.
void refuseOverflow(const Weight& weight, const Tensor& values, Backend& backend);

/// Runs a program that `mixed-precision` has calibrated, to see that what it computes in float16 is
/// still about as small as `threshold` with the weights that it has now.
void refuseLargeActivations(Rewriter& rewriter, double threshold);

}  // namespace pt2opt::passes
