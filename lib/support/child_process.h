#pragma once

#include <optional>
#include <string>

#include "support/functional.h"

namespace pt2opt {

/// Does `work` in a copy of this process, where it can neither change nor crash this one, and
/// returns its answer; nothing if it crashed or threw. The copy has only the calling thread.
std::optional<std::string> inChildProcess(FunctionRef<std::string()> work);

}  // namespace pt2opt
