#pragma once

#include "cli/commands.h"
#include "run/comparison_text.h"

namespace pt2opt::cli {

/// The batches to compare on when the user gives none.
std::vector<Batch> defaultBatchesOf(const NamedProgram& named);

void warnOfNan(const Comparison& comparison);

}  // namespace pt2opt::cli
