#pragma once

#include <string>
#include <vector>

#include "cli/usage.h"
#include "pass/pass.h"

namespace pt2opt::cli {

/// What a shell can offer for a value, going by its placeholder in the help.
struct Offer {
  static Offer forPlaceholder(const std::string& placeholder);
  static Offer forOption(const OptionSpec& option);

  bool isFile = false;
  bool isPipeline = false;
  std::vector<std::string> words;
};

std::string bashCompletion(const CommandUsage& tool, const PassTable& table);
std::string zshCompletion(const CommandUsage& tool, const PassTable& table);

}  // namespace pt2opt::cli
