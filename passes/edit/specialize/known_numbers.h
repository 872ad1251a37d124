#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Puts a literal in the place of each size that is no longer dynamic, and of all arithmetic on
/// such sizes. Run-time checks of these numbers are dropped if they hold, and are a usage error if
/// they are sure to fail.
void foldKnownNumbers(Rewriter& rewriter);

}  // namespace pt2opt
