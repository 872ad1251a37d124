#include <algorithm>
#include <deque>
#include <filesystem>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "io/encoding/foreign.h"

namespace pt2opt::cli {
namespace {

/// A pipe cannot be looked into without using it up, so there it is the flags that tell.
bool mayBeJson(const std::string& path) {
  std::error_code ignored;
  return !std::filesystem::is_regular_file(path, ignored) ||
         !startOf(*File::open(path)).starts_with("PK");
}

}  // namespace

std::vector<Package>& SourceFlags::load(bool showsWarnings) const {
  LoadOptions given;
  for (const std::string& tie : ties) {
    const size_t equals = tie.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == tie.size())
      throw usageError("--tie " + tie + ": expected two FQNs, as in A=B");
    given.ties.emplace_back(tie.substr(0, equals), tie.substr(equals + 1));
  }
  static std::deque<std::vector<Package>> loaded;
  std::vector<Package>& packages = loaded.emplace_back();
  size_t jsonCount = 0;
  for (const std::string& path : paths) {
    LoadOptions options;
    // If no input is JSON, the last one gets the flags, and says what is wrong with them.
    if (mayBeJson(path) || (&path == &paths.back() && jsonCount == 0)) {
      if (jsonCount < weights.size()) options.weights = weights[jsonCount];
      if (jsonCount == 0 || !options.weights.empty()) options.ties = given.ties;
      ++jsonCount;
    }
    packages.push_back(pt2opt::load(path, options));
    if (showsWarnings) std::ranges::for_each(packages.back().warnings, terminal::warn);
  }
  if (weights.size() > jsonCount)
    throw usageError("--weights is given more often than there are JSON inputs and texts");
  return packages;
}

std::vector<const Program*> SourceFlags::pick(std::vector<Package>& packages) const {
  const auto isSeveral = [](const Package& package) { return package.programs.size() > 1; };
  const bool hasChoice = std::ranges::any_of(packages, isSeveral);
  std::vector<const Program*> picked;
  for (Package& package : packages)
    picked.push_back(&package.select(hasChoice && !isSeveral(package) ? "" : program));
  if (hasChoice && program.empty())
    terminal::warn("taking only the program 'model'; --program picks another");
  return picked;
}

std::pair<const Program*, const Program*> SourceFlags::pickPair(
    std::vector<Package>& packages) const {
  const std::vector<const Program*> picked = pick(packages);
  return {picked[0], picked[1]};
}

}  // namespace pt2opt::cli
