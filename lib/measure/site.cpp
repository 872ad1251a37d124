#include "measure/site.h"

#include <algorithm>

#include "support/text.h"

namespace pt2opt {

Site Site::of(const Node& call, std::string name) {
  return {std::move(name), call.op(), std::string(call.metadata().modulePath()),
          call.metadata().sourceLine()};
}

std::string toString(const Site& site) {
  return site.name + " (" + site.op + ")" + (site.module.empty() ? "" : " in " + site.module);
}

std::string modulePattern(std::string_view path) {
  if (path.empty()) return "(root)";
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '.')) {
    // The children of an outermost Sequential have nothing but their index to tell them apart.
    const bool isIndex = !parts.empty() && !part.empty() && std::ranges::all_of(part, isDigit);
    parts.emplace_back(isIndex ? "*" : part);
  }
  return join(parts, ".");
}

}  // namespace pt2opt
