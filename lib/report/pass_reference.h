#pragma once

#include <string>

#include "pass/pass.h"

namespace pt2opt {

/// One line per pass and named pipeline.
std::string passList(const PassTable& table);
/// All about each of them, for a terminal.
std::string passHelp(const PassTable& table);
/// docs/passes.md.
std::string passManual(const PassTable& table);

}  // namespace pt2opt
