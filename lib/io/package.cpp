#include "io/package.h"

#include <fmt/format.h>

#include <array>

#include "support/text.h"

namespace pt2opt {

Program& Package::select(const std::string& name) {
  if (name.empty() && programs.size() == 1) return programs.front();
  std::vector<std::string> names;
  for (Program& program : programs) {
    if (program.name == (name.empty() ? "model" : name)) return program;
    names.push_back(program.name);
  }
  const std::string cause =
      name.empty() ? "holds several programs" : fmt::format("has no program '{}'", name);
  throw usageError(fmt::format("{}: {}", paths.empty() ? "the package" : paths.front(), cause),
                   "choose with --program from: " + join(names, ", "));
}

std::string_view nameOf(Package::Layout layout) {
  constexpr std::array kNames = {"archive", "pickled-archive", "flat-zip"};
  return kNames.at(static_cast<size_t>(layout));
}

}  // namespace pt2opt
