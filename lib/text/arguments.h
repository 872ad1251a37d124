#pragma once

#include <string>

#include "ir/graph.h"
#include "text/cursor.h"

/// What calls are given and graphs return: values, literals, lists and the names of subgraphs.
namespace pt2opt::text {

std::string spell(const Argument& argument);

/// Finds a value by its name. It throws for an unknown one, unless `place` is absent: then it gives
/// null.
using FindValue = FunctionRef<Value*(const std::string& name, std::optional<Place> place)>;

/// Reads any argument but a subgraph, which the parser handles itself.
Argument takeArgument(Cursor& cursor, FindValue find);

}  // namespace pt2opt::text
