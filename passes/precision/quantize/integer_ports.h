#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Has the caller give the results of the marked quantize calls that read an input, and take those
/// of the others. It reports their scales, and warns of the floats that are left. This is an edit.
void convertPorts(const IdMap<Node, bool>& isPort, Rewriter& rewriter);

}  // namespace pt2opt::passes
