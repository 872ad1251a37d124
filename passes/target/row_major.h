#pragma once

#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Makes each stored tensor row-major, without gaps or repeats, and at the start of its storage,
/// and records each user input as row-major. No call converts to channels-last any more. A `view`
/// that needed the old layout gets a copy. A tensor stays as it is if a write or `as_strided` could
/// tell.
void makeTensorsRowMajor(Rewriter& rewriter);

}  // namespace pt2opt::passes
