#pragma once

#include <string>

#include "ir/printer.h"

namespace pt2opt {

struct Assessment;

/// The program for Graphviz, with its calls grouped by module and by subgraph. With an
/// `assessment`, each call is coloured by where it will run.
std::string toDot(const Program& program, const PrintOptions& options = {},
                  const Assessment* assessment = nullptr);

}  // namespace pt2opt
