#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/scope.h"
#include "text/text.h"

/// Reads the parts of a text that say what the graph's inputs and outputs stand for.
namespace pt2opt::text {

std::vector<std::string> inputKeywords();
std::optional<InputKind> inputKindNamed(std::string_view keyword);

/// What follows the keyword of an input, to the end of its line.
Value& takeInput(InputKind kind, Cursor& cursor, Scope& top, EmbeddedTensors& tensors,
                 const std::function<Backend&()>& backend);

/// What may follow an output of the top graph, such as `(buffer_mutation count)`.
OutputSpec takeRole(Cursor& cursor);

/// Reads the `module` lines into `calls`. `nextLine` moves the cursor to the next statement, and
/// returns false at the end. A submodule that has no line loses its signature.
void takeModules(Cursor& cursor, const Scope& top, std::vector<ModuleCall>& calls,
                 FunctionRef<bool()> nextLine);

}  // namespace pt2opt::text
