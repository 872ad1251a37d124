#include "io/json_form.h"

#include "io/manifest.h"
#include "io/schema/program_json.h"

namespace pt2opt {

Package readJsonForm(const File& file, const LoadOptions& options) {
  JsonDocument document(JsonText::of(file));
  JsonDocument manifest = document.excerpt(kExtensionKey);
  Package package{.isJson = true};
  package.programs.push_back(readProgramJson(document, readInlineConstants(manifest)));
  readManifest(manifest, file.path(), options, {}, package);
  return package;
}

std::string writeJsonForm(OutputFile& file, OutputFile& weights, const Package& package) {
  const Manifest manifest = writeWeights(weights, package);
  JsonWriter json(&file);
  json.object([&] {
    writeProgramMembers(json, package.programs.front());
    json.key(kExtensionKey).raw(manifest.json);
  });
  json.finish();
  return manifest.weightsId;
}

}  // namespace pt2opt
