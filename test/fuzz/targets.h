#pragma once

#include <string_view>

namespace pt2opt {

/// Feeds `bytes` to the parser that `target` names: "archive", "program", "safetensors", "pickle",
/// "pipeline" or "text". Whatever parses is then used. Says whether it parsed; only an Error may
/// stop it.
bool fuzz(std::string_view target, std::string_view bytes);

}  // namespace pt2opt
