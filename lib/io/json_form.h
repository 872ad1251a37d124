#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "io/package.h"

/// A program as PyTorch's JSON with a safetensors file. schemas/program.schema.json describes the
/// one key that it adds.
namespace pt2opt {

inline constexpr int64_t kJsonFormVersion = 1;

/// In the order of Stored::Form.
inline constexpr auto kStoredForms =
    std::to_array<std::string_view>({"tensor", "subclass", "script-object", "python-object"});

/// What the graph says of the tensor behind `input`: all but its storage. It holds wherever the
/// `pt2opt` key does not say otherwise. Nothing if the type is symbolic or not a tensor's.
std::optional<Stored> impliedBy(const Value& input);

Package readJsonForm(const File& file, const LoadOptions& options);
void writeJsonForm(OutputFile& json, OutputFile& weights, const Package& package);

}  // namespace pt2opt
