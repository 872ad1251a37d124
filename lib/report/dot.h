#pragma once

#include <string>

#include "ir/printer.h"

namespace pt2opt {

/// The program for Graphviz, with its calls grouped by module and by subgraph.
std::string toDot(const Program& program, const PrintOptions& options = {});

}  // namespace pt2opt
