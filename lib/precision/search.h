#pragma once

#include <vector>

#include "support/functional.h"

namespace pt2opt::precision {

/// For each part of a program, whether it goes back to float32.
using Restored = std::vector<bool>;

/// The most times that the search asks for a loss. Each takes a run of the program.
inline constexpr size_t kMostRuns = 56;

/// Picks parts to restore so that the loss is at most `allowed`, at a low total of their `costs`.
/// The caller has checked that restoring no part is too little, and that restoring all is enough.
/// An answer other than all parts has been confirmed by `lossOf`.
///
/// Measuring each part would take too long. So the search measures the *harm* of a stretch of
/// neighbouring parts, which is the loss when only they are narrow, and keeps halving the worst
/// stretch. Then it sorts the stretches by harm per cost, and bisects for how many to restore.
Restored cheapestRestoration(const std::vector<double>& costs, double allowed,
                             FunctionRef<double(const Restored&)> lossOf);

}  // namespace pt2opt::precision
