#pragma once

#include <string>
#include <vector>

#include "ir/program.h"

/// The call signatures that export preserves for chosen modules, so that they can be swapped.
namespace pt2opt {

/// Makes it an ordinary module, and unpins the values that nothing else names.
void dropSignature(ModuleCall& call);

/// `unflatten` believes a signature rather than the calls, and would run something else. Returns
/// the FQNs of the modules that lose theirs.
std::vector<std::string> dropUntrueSignatures(Program& program);

}  // namespace pt2opt
