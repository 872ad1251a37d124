#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Puts a literal in the place of each size that is no longer dynamic, and of all arithmetic on
/// such sizes. Checks of them are dropped; one that fails is a usage error.
void foldKnownNumbers(Rewriter& rewriter);

}  // namespace pt2opt
