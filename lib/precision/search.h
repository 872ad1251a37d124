#pragma once

#include <vector>

#include "support/functional.h"

namespace pt2opt::precision {

/// For each part of a program, whether it goes back to float32.
using Restored = std::vector<bool>;

/// The most times that the search asks for a loss, for a progress bar.
inline constexpr size_t kMostRuns = 56;

/// Picks parts to restore so that the loss is at most `allowed`, at a low total of their `costs`.
/// The caller has seen that none is too few, and that all are enough. Any other answer is one for
/// which `lossOf` was asked.
///
/// A trial for each part would take too long. So it measures the harm that a run of neighbouring
/// parts does alone, keeps halving the worst run, and then restores runs by their harm per cost.
Restored cheapestRestoration(const std::vector<double>& costs, double allowed,
                             FunctionRef<double(const Restored&)> lossOf);

}  // namespace pt2opt::precision
