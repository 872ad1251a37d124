#pragma once

#include <string>

#include "eval/backend.h"

namespace pt2opt {

/// Loads a shared library that registers operators with LibTorch, as `torch.ops.load_library` does,
/// and returns how many operators it added. If `path` is a folder, such as a Python package's,
/// every library in it that can be loaded is. Throws an input error if a library fails to load and
/// no operator was added.
size_t loadOperators(Backend& backend, const std::string& path);

}  // namespace pt2opt
