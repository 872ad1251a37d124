#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

/// A fusion leaves one call to do the work of several, which may have been in different modules.
/// The names of those calls and modules then no longer mean what they did. The call's metadata
/// records this, so that it lasts through later passes and files.
namespace pt2opt {

/// Records that the call does the work of `parts`, the last of which gave the result.
void noteMerged(Metadata& call, const std::vector<const Node*>& parts);

/// The paths of the modules whose work the call does, that of its result last. Empty unless they
/// are several.
std::vector<std::string_view> mergedModulesOf(const Node& call);

/// Records that the call has been changed in place, and now gives what `result` was.
void noteStandsFor(Metadata& call, const Value& result);

/// The name that was passed to noteStandsFor(); empty if there is none.
std::string_view standsFor(const Node& call);

/// Records that the channels of the call's result are scaled, which the next layer makes up for.
void noteRescaled(Metadata& call);
bool isRescaled(const Node& call);

}  // namespace pt2opt
