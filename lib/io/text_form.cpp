#include "io/text_form.h"

#include <fmt/format.h>

#include "io/manifest.h"
#include "io/schema/call_signature.h"
#include "io/schema/program_json.h"
#include "support/encoding.h"
#include "support/output_file.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The tensors to write as `values` in the text itself. There are none unless the input was a text
/// without a weights file, so that the weights of a real model never end up in a text.
text::EmbeddedTensors tensorsToInline(const Package& package) {
  text::EmbeddedTensors tensors;
  if (!package.isText || package.paths.size() > 1) return tensors;
  const Program& program = package.programs.front();
  std::map<const Storage*, int> users;
  for (const auto& [fqn, stored] : program.state) ++users[stored.tensor.storage.get()];
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored()) continue;
    const Stored& stored = program.storedFor(*input);
    if (isImplied(stored, impliedBy(*input)) && input->tensorType()->offset.is(0) &&
        users[stored.tensor.storage.get()] == 1 && text::fitsInline(stored.tensor))
      tensors.emplace(input->spec()->fqn, stored.tensor);
  }
  return tensors;
}

void renewSignature(Package& package, const std::string& path, bool hasNewInputs) {
  Program& program = package.programs.front();
  CallSignature signature(program);
  if (hasNewInputs && (program.sampleInputs || !signature.guards().empty())) {
    package.warnings.push_back(
        path + ": its inputs have been edited, so the sample inputs and guards are dropped");
  }
  if (hasNewInputs) signature.inputsChanged();
  signature.resultsChanged();
}

}  // namespace

bool namesText(const std::string& path) { return lowercase(path).ends_with(".ir"); }

Package readTextForm(const File& file, const LoadOptions& options) {
  if (file.size() > limits::kTextBytes)
    throw inputError("the text is larger than the limit of " + formatSize(limits::kTextBytes));
  text::Parsed parsed = text::parse(
      toUtf8(file.readText(0, file.size())), file.path(),
      [&]() -> Backend& { return options.backend != nullptr ? *options.backend : libTorch(); });
  Package package{.warnings = std::move(parsed.warnings), .isText = true};
  package.programs.push_back(std::move(parsed.program));
  JsonDocument document(fmt::format(R"({{"{}":{}}})", kExtensionKey,
                                    parsed.manifest.empty() ? "{}" : parsed.manifest));
  readManifest(document, file.path(), options, parsed.tensors, package);
  renewSignature(package, file.path(), parsed.hasNewInputs);
  return package;
}

std::string writeTextForm(OutputFile& file, OutputFile& weights, const Package& package) {
  const text::EmbeddedTensors inlined = tensorsToInline(package);
  const Manifest manifest = writeWeights(weights, package, &inlined);
  file.append(text::print(package.programs.front(), inlined, manifest.json));
  return manifest.weightsId;
}

}  // namespace pt2opt
