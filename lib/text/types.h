#pragma once

#include <string>

#include "ir/type.h"
#include "text/cursor.h"
#include "text/sizes.h"

/// Types, with all that a file records of them: `float32[s0, 3]@cuda:0 strides [1, s0] offset(6)`.
/// What is usual is left out. For a parameter, that includes `requires_grad`.
namespace pt2opt::text {

std::string spellType(const Type& type, bool isParameter, Sizes& sizes);
Type takeType(Cursor& cursor, bool isParameter, Sizes& sizes);

}  // namespace pt2opt::text
