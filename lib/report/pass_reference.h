#pragma once

#include <string>
#include <string_view>

#include "pass/pass.h"

namespace pt2opt {

/// "bits=8|4".
std::string spellingOf(const OptionSpec& option);
/// Its help, with its default and whether it may be repeated.
std::string explanationOf(const OptionSpec& option);
/// A pass's description with each link as "Title (docs/reference/page.md)".
std::string withoutLinks(std::string_view markdown);

/// One line per named pipeline, and per pass under its job.
std::string passList(const PassTable& table);
/// All about each of them, for a terminal.
std::string passHelp(const PassTable& table);
/// docs/reference/passes.md.
std::string passManual(const PassTable& table);

}  // namespace pt2opt
