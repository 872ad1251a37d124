#pragma once

#include <string>

#include "eval/backend.h"

namespace pt2opt {

/// Loads a shared library that registers operators with LibTorch, as `torch.ops.load_library` does,
/// and returns how many it added. Of a folder, such as a Python package's, it loads those that fit.
/// Throws an input error if none does.
size_t loadOperators(Backend& backend, const std::string& path);

}  // namespace pt2opt
