#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Replaces each `cond` whose condition is a literal, or follows from constants alone, by the calls
/// of the branch that it takes. Says whether there was one: its branch may hold further ones.
bool takeDecidedBranches(Rewriter& rewriter);

}  // namespace pt2opt
