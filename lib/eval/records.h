#pragma once

#include "eval/datum.h"
#include "ir/graph.h"

/// What a run takes from the types that export recorded.
namespace pt2opt {

/// A file does not say which default dtype it was exported under. That shows in the record of a
/// call which makes floats out of none, such as `ones(3)` or `ids / 2`, and only such a call
/// depends on it.
DType defaultDTypeFor(const Node& node);

/// Adds the values that the symbols in `type` have, given that `datum` is of that type.
void bindSymbols(const Type& type, const Datum& datum, SymbolValues& symbols);

}  // namespace pt2opt
