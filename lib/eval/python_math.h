#pragma once

#include <string_view>
#include <vector>

#include "ir/literal.h"

namespace pt2opt {

/// Whether `op` is one of the functions on symbolic numbers, such as "_operator.floordiv".
bool isPythonMath(std::string_view op);

/// Computes `op` as Python would. Throws an input error where Python would raise, or where an
/// integer would not fit in 126 bits.
Literal callPythonMath(std::string_view op, const std::vector<Literal>& operands);

}  // namespace pt2opt
