#pragma once

#include <optional>

#include "check/comparison.h"

namespace pt2opt {

/// Repeats the calls of a comparison on one program, and passes each value of the last call to the
/// given function.
using Replay = FunctionRef<void(FunctionRef<void(const Value&, const Datum&)>)>;

/// The first value of the second program that differs from its namesake in the first.
std::optional<Comparison::Divergence> findDivergence(const Program& a, Replay replayA,
                                                     const Program& b, Replay replayB,
                                                     const Tolerance& tolerance, Backend& backend);

}  // namespace pt2opt
