#pragma once

#include "analysis/analysis.h"

namespace pt2opt {

/// Whether an `_assert_tensor_metadata` is sure to hold.
bool passesTypeCheck(const Node& check, const Analysis& analysis);

/// The run-time checks that have to stay for the sake of a preserved call signature.
///
/// `run_decompositions()` drops the calls that nothing needs, and then fails if such a signature
/// names one of their results. A check may be the only thing that keeps such a call alive.
IdMap<Node, bool> anchoringChecks(const Program& program, const Analysis& analysis);

}  // namespace pt2opt
