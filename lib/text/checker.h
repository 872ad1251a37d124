#pragma once

#include "text/source_map.h"
#include "text/text.h"

namespace pt2opt::text {

/// Checks each call that was written by hand against its schema, and derives its types and those
/// downstream. Throws an input error that points at the first mistake.
void check(Parsed& parsed, const SourceMap& source, const Cursor& cursor,
           const std::function<Backend&()>& backend);

}  // namespace pt2opt::text
