#pragma once

#include <string>
#include <vector>

#include "ir/program.h"

/// The call signatures that export preserves for chosen modules, so that they can be swapped.
namespace pt2opt {

/// Removes the module's signature, and unpins the values that nothing else refers to by name.
void dropSignature(ModuleCall& call);

/// Drops each signature that no longer describes its module, and returns the FQNs of those modules.
/// `unflatten` believes a signature rather than the calls, so it would build a model that computes
/// something else.
///
/// A signature holds if it lists every tensor that enters or leaves the calls of its module, if its
/// pytrees have as many leaves as it has values, and if each of its outputs is still read.
std::vector<std::string> dropUntrueSignatures(Program& program);

}  // namespace pt2opt
