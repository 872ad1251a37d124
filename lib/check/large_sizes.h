#pragma once

#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// Settings of the symbols at which to try long inputs, since many faults of rounding grow with the
/// length. Each has one dynamic size as near the top of its range as the limits on a large batch
/// allow, and the others as in the example.
std::vector<SymbolValues> largeSizes(const Program& program);

}  // namespace pt2opt
