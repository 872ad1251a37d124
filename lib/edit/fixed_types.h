#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Gives every value the type that it has when the symbols have these values. Throws a usage error
/// if the program fails at such sizes.
///
/// For sizes of 2 or more, the numbers only have to be put into the recorded types. Export has made
/// no promise for 0 and 1, so a call that meets such a size has its types derived anew, and so has
/// each call downstream for as long as they come out differently.
void fixTypes(Rewriter& rewriter, const SymbolValues& symbols);

/// Those of the values that have their recorded sizes on every call. Where the analysis cannot
/// vouch for one, the types of the whole program are worked out at sizes 0 and 1, and compared.
std::vector<Value*> valuesWithReliableSizes(std::vector<Value*> values, Rewriter& rewriter);

}  // namespace pt2opt
