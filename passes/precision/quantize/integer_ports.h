#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Has the caller give the results of those `quantizes` that read an input, and take those of the
/// others. It reports their scales, and warns of the floats that are left. This is an edit.
void convertPorts(const std::vector<Node*>& quantizes, Rewriter& rewriter);

}  // namespace pt2opt::passes
