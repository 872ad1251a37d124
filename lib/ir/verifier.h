#pragma once

#include "ir/program.h"

namespace pt2opt {

/// Throws an input error that names the first broken rule: values are defined once and before
/// their uses, the signature agrees with the graph, every stored tensor fits its input, and
/// something defines every symbol.
void verify(const Program& program);

}  // namespace pt2opt
