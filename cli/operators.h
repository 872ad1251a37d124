#pragma once

#include "cli/commands.h"

namespace pt2opt::cli {

/// Gets LibTorch ready for these programs: loads the user's libraries of operators, and warns if it
/// is not of the series that wrote them.
void prepareOperators(const OperatorFlags& flags, const std::vector<const Program*>& programs);

}  // namespace pt2opt::cli
