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

/// What the graph says of the tensor behind `input`: all but its storage. It holds wherever the
/// manifest does not say otherwise. Nothing if the type is symbolic or not a tensor's.
std::optional<Stored> impliedBy(const Value& input);

/// Whether the graph says all that there is to say of `stored`.
bool isImplied(const Stored& stored, const std::optional<Stored>& implied);

/// The name and the FQN of each inline constant. `document` has the manifest under kExtensionKey.
std::vector<std::pair<std::string, std::string>> readInlineConstants(JsonDocument& document);

/// Gives the package's one program its state, from `given` and from the weights beside `path`.
void readManifest(JsonDocument& document, const std::string& path, const LoadOptions& options,
                  const text::InlineTensors& given, Package& package);

struct Manifest {
  std::string json;
  /// Empty if no weights were written.
  std::string weightsId;
};

/// Writes the state of the package's one program. With `inlined` it leaves those tensors out, and
/// writes nothing if there are no others.
Manifest writeWeights(OutputFile& weights, const Package& package,
                      const text::InlineTensors* inlined = nullptr);

}  // namespace pt2opt
