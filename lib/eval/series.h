#pragma once

#include <string>

#include "ir/program.h"

namespace pt2opt {

/// "the file is from PyTorch 2.16.0, and this is LibTorch 2.14.1", if those are of different
/// series: kernels then round differently, and operators come and go. Else, or if the file does not
/// say, empty.
std::string seriesGap(const Origin& origin);

}  // namespace pt2opt
