#pragma once

#include "ir/program.h"
#include "text/source_map.h"

namespace pt2opt::text {

/// Gives the calls that were written by hand the names and the metadata that PyTorch needs. It also
/// withdraws the metadata that marks a linear layer, if an edit has broken that layer up.
void completeCalls(Program& program, const SourceMap& source);

}  // namespace pt2opt::text
