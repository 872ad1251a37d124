#pragma once

#include "cli/commands.h"
#include "run/comparison_text.h"

namespace pt2opt::cli {

/// That of the flags, if they give one.
Tolerance toleranceOf(const CheckFlags& flags, Tolerance fallback = {});

/// The batches to compare on when the user gives none.
std::vector<Batch> defaultBatchesOf(const NamedProgram& named);

}  // namespace pt2opt::cli
