#pragma once

#include "pass/rewriter.h"

namespace pt2opt {

/// Gives every value the type that it has when the symbols have these values. Throws a usage error
/// if the program fails at such sizes.
///
/// For sizes of 2 or more, the numbers only have to be put into the recorded types. Export promises
/// nothing for 0 and 1, so a call that meets such a size has its types derived anew. So do the
/// calls downstream, for as long as their types come out differently.
void fixTypes(Rewriter& rewriter, const SymbolValues& symbols);

/// Returns those of `values` whose recorded sizes are right on every call of the program. Where the
/// analysis cannot vouch for a value, the types of the whole program are derived at sizes 0 and 1,
/// and compared with the record.
std::vector<Value*> valuesWithReliableSizes(std::vector<Value*> values, Rewriter& rewriter);

}  // namespace pt2opt
