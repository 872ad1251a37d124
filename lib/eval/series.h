#pragma once

#include <string>

#include "ir/program.h"

namespace pt2opt {

/// "the file is from PyTorch 2.16.0, and this is LibTorch 2.14.1", if the two differ in their
/// series (2.16 and 2.14): kernels then round differently, and operators come and go. Empty if they
/// do not, or if the file names no version.
std::string seriesGap(const Origin& origin);

}  // namespace pt2opt
