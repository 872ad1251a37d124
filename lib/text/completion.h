#pragma once

#include "ir/program.h"
#include "text/source_map.h"

namespace pt2opt::text {

/// Gives the calls that were written by hand the names and the metadata that PyTorch needs, and
/// takes back what the notes of other calls say if that has become untrue.
void completeCalls(Program& program, const SourceMap& source);

}  // namespace pt2opt::text
