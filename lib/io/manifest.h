#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "io/encoding/json_reader.h"
#include "io/package.h"
#include "text/text.h"

/// What the JSON form and the text form share: a safetensors file, and a *manifest* that says what
/// that file and the graph cannot. schemas/program.schema.json describes it.
namespace pt2opt {

inline constexpr int64_t kJsonFormVersion = 1;

/// In the order of Stored::Form.
inline constexpr auto kStoredForms =
    std::to_array<std::string_view>({"tensor", "subclass", "script-object", "python-object"});

/// What the graph implies about the tensor behind `input`, which is everything but its storage. The
/// manifest lists only the tensors that differ from this. Nothing if the type is symbolic or not a
/// tensor's.
std::optional<Stored> impliedBy(const Value& input);

/// Whether `stored` is just as the graph implies, so that the manifest need not list it.
bool isImplied(const Stored& stored, const std::optional<Stored>& implied);

/// The name and the FQN of each inline constant. `document` has the manifest under kExtensionKey.
std::vector<std::pair<std::string, std::string>> readInlineConstants(JsonDocument& document);

/// Fills in the state of the package's one program. Its tensors come from `given`, or else from the
/// weights file, which by default lies beside `path`.
void readManifest(JsonDocument& document, const std::string& path, const LoadOptions& options,
                  const text::EmbeddedTensors& given, Package& package);

struct Manifest {
  std::string json;
  /// Empty if no weights were written.
  std::string weightsId;
};

/// Writes the state of the package's one program as safetensors, and returns the manifest. The text
/// form passes the tensors that it holds itself as `inlined`. They are left out, and if there are
/// no others, nothing is written.
Manifest writeWeights(OutputFile& weights, const Package& package,
                      const text::EmbeddedTensors* inlined = nullptr);

}  // namespace pt2opt
