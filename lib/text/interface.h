#pragma once

#include <string_view>

#include "ir/program.h"
#include "text/source_map.h"

/// What PyTorch demands of the inputs and the outputs of a program. It finds out only when
/// it loads or runs one, so an edited text is checked for it here.
namespace pt2opt::text {

/// Whether PyTorch's module for a graph has an attribute of this name already.
bool isModuleAttribute(std::string_view name);

void checkInputs(const Program& program, const SourceMap& source, const Cursor& cursor);
void checkOutputs(const Program& program, const SourceMap& source, const Cursor& cursor);

}  // namespace pt2opt::text
