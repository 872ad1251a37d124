#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

using NodeFilter = std::function<bool(const Node&)>;

/// The calls that `globs` match or that read an input they match, and those within `depth` edges
/// of them. Throws a usage error if nothing matches.
NodeFilter neighbourhood(const Program& program, const std::vector<std::string>& globs, int depth);

}  // namespace pt2opt
