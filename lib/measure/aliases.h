#pragma once

#include "measure/example.h"

/// Which results lie on the storage of an operand, going by traits and recorded types alone. Unlike
/// lib/analysis this needs no LibTorch, and is no proof.
namespace pt2opt {

/// Whether the call writes to its first argument, and returns that.
bool writesInPlace(const Node& call);

/// The operand on whose storage the result at `place` lies; null if it has one of its own.
Value* baseOf(const Node& call, size_t place, const Example& example);

}  // namespace pt2opt
