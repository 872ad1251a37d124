#pragma once

#include <string>
#include <utility>
#include <vector>

#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "ir/program.h"

namespace pt2opt {

/// The top-level key for what PyTorch's schema has no place for.
inline constexpr std::string_view kExtensionKey = "pt2opt";

/// Reads PyTorch's `models/model.json`, but for kExtensionKey. The state is left empty.
/// `inlineConstants` gives the name and the FQN of each tensor that is read without being an input.
Program readProgramJson(
    JsonDocument& document,
    const std::vector<std::pair<std::string, std::string>>& inlineConstants = {});

/// Writes a graph of `program` as an object.
void writeGraphJson(JsonWriter& json, const Graph& graph, const Program& program);

/// Writes the members of `models/model.json` into an open object.
void writeProgramMembers(JsonWriter& json, const Program& program);

}  // namespace pt2opt
