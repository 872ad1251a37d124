#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"
#include "text/source_map.h"

/// What PyTorch demands of the inputs, the outputs and the preserved call signatures of a program.
/// It finds out only when it loads or runs one, so an edited text is checked for it here.
namespace pt2opt::text {

/// Whether PyTorch's module for a graph has an attribute of this name already.
bool isModuleAttribute(std::string_view name);

void checkInputs(const Program& program, const SourceMap& source, const Cursor& cursor);
void checkOutputs(const Program& program, const SourceMap& source, const Cursor& cursor);

/// `unflatten` believes a signature rather than the calls, and would run something else. Returns
/// the FQNs of the modules that lose theirs.
std::vector<std::string> dropUntrueSignatures(Program& program);

}  // namespace pt2opt::text
