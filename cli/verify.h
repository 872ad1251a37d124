#pragma once

#include "cli/commands.h"
#include "run/comparison_text.h"

namespace pt2opt::cli {

/// Compares on the inputs that the flags name, or else on those that `a` suggests. The flags'
/// tolerance, if any, takes the place of `fallback`.
Comparison compare(const NamedProgram& a, const NamedProgram& b, const CheckFlags& flags,
                   const OperatorFlags& operators, Tolerance fallback = {});

}  // namespace pt2opt::cli
