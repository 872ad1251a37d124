#pragma once

#include "infer/derive.h"

namespace pt2opt {

/// Derives the type of a call of Python's arithmetic on numbers, such as `_operator.floordiv`.
Derivation deriveArithmetic(const Node& call);

}  // namespace pt2opt
