#include "ir/merged_calls.h"

#include <string>

#include "support/text.h"

namespace pt2opt {
namespace {

// PyTorch ignores the metadata that it does not know.
constexpr std::string_view kModules = "pt2opt_merged_modules";
constexpr std::string_view kStandsFor = "pt2opt_stands_for";
constexpr std::string_view kRescaled = "pt2opt_rescaled";

}  // namespace

void noteMerged(Metadata& call, const std::vector<const Node*>& parts) {
  std::vector<std::string> paths;
  for (const Node* part : parts) {
    std::vector<std::string_view> own = mergedModulesOf(*part);
    if (own.empty()) own = {part->metadata().modulePath()};
    for (const std::string_view path : own) {
      std::erase(paths, path);
      paths.emplace_back(path);
    }
  }
  // No path has a semicolon, since that also separates the frames of a module stack.
  if (paths.size() > 1) call.set(kModules, join(paths, ";"));
}

std::vector<std::string_view> mergedModulesOf(const Node& call) {
  const std::string_view paths = call.metadata().get(kModules);
  return paths.empty() ? std::vector<std::string_view>() : split(paths, ';');
}

void noteStandsFor(Metadata& call, const Value& result) { call.set(kStandsFor, result.name()); }

std::string_view standsFor(const Node& call) { return call.metadata().get(kStandsFor); }

void noteRescaled(Metadata& call) { call.set(kRescaled, "true"); }

bool isRescaled(const Node& call) { return !call.metadata().get(kRescaled).empty(); }

}  // namespace pt2opt
