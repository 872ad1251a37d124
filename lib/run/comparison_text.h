#pragma once

#include <string>

#include "run/comparison.h"

namespace pt2opt {

/// One line: "equal bit for bit over 4 calls of the program".
std::string verdictOf(const Comparison& comparison);
std::string toText(const Comparison& comparison);
/// As schemas/verify.schema.json describes.
std::string toJson(const Comparison& comparison);

}  // namespace pt2opt
