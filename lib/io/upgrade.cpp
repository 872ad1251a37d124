#include <fmt/format.h>

#include "io/encoding/zip.h"
#include "io/package.h"

namespace pt2opt {

void upgrade(Package& package) {
  if (package.layout == Package::Layout::Archive) return;
  for (Program& program : package.programs) {
    if (program.origin.isEdge()) {
      throw inputError(
          "cannot upgrade an Edge program: only exir.load reads it, and only in its own layout");
    }
    for (const auto& [fqn, stored] : program.state) {
      if (stored.form != Stored::Form::ScriptObject) continue;
      throw inputError(
          fmt::format(
              "cannot upgrade: today's layout pickles the custom object '{}' in another way", fqn),
          "load and save the program with PyTorch");
    }
    const Origin& origin = program.origin;
    forEachNode(program.graph(), [&](const Node& node) {
      if (!node.hasSubgraphs() || !origin.predatesPyTorch27()) return;
      throw inputError(
          fmt::format("cannot upgrade: schema {}.{} gives {} other results than today's",
                      origin.schemaMajor, origin.schemaMinor, node.op()),
          "export the model again");
    });
    if (!origin.hasOldSchema()) continue;
    program.origin.schemaMajor = Origin::kMajor;
    program.origin.schemaMinor = 1;
  }
  if (package.layout == Package::Layout::FlatZip) {
    Entries moved;
    constexpr std::string_view kOldFolder = "extra_files/";
    for (auto& [path, content] : package.files) {
      moved[path.starts_with(kOldFolder) ? "extra/" + path.substr(kOldFolder.size()) : path] =
          std::move(content);
    }
    package.files = std::move(moved);
  }
  package.layout = Package::Layout::Archive;
}

}  // namespace pt2opt
