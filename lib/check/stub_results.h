#pragma once

#include <vector>

#include "eval/interpreter.h"
#include "ir/program.h"

namespace pt2opt {

/// Seeded results of the recorded types, for a call that is not run. `symbols` are those that the
/// run has met so far. It leaves the generator that the program draws from alone.
std::vector<Datum> makeUpResults(const Program& program, const Node& node,
                                 Interpreter::Lookup lookup, SymbolValues symbols, uint64_t seed,
                                 Backend& backend);

}  // namespace pt2opt
