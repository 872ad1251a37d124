#pragma once

#include <cstddef>
#include <vector>

#include "support/functional.h"

namespace pt2opt {

/// For each part of a program, what each of its options costs. The options go from the cheapest,
/// which loses most, to the safest: 4 bits, 8 bits, floats.
using OptionCosts = std::vector<std::vector<double>>;
/// For each part, the index of an option.
using Choices = std::vector<size_t>;

/// The most times that the search asks for a loss, where no part has more than two options. Each
/// further option takes as many again.
inline constexpr size_t kMostRuns = 56;

/// Picks options so that the loss is at most `allowed`, at a low total cost. The caller has checked
/// that the cheapest options together lose too much, and that the safest do not. Any other answer
/// has been confirmed by `lossOf`.
///
/// It starts from the safest options, and in each round decides which parts go one option down.
/// Measuring each part would take too long. So it measures the sensitivity of a segment of
/// neighbouring parts, which is the loss when only they go down, and keeps halving the worst
/// segment. Then it sorts the segments by sensitivity per saving, and bisects for how many stay.
Choices cheapestChoices(const OptionCosts& costs, double allowed,
                        FunctionRef<double(const Choices&)> lossOf);

}  // namespace pt2opt
