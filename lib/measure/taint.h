#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "run/numbers.h"

namespace pt2opt {

/// The three kinds of number that are not finite. Each is an index into the arrays below.
enum NonFinite : uint8_t { NotANumber, PositiveInfinity, NegativeInfinity };
inline constexpr std::array kNonFinites = {NotANumber, PositiveInfinity, NegativeInfinity};

using NonFiniteCounts = std::array<int64_t, kNonFinites.size()>;

/// For each kind, the index of the culprit that such numbers in a tensor go back to.
using Taint = std::array<std::optional<size_t>, kNonFinites.size()>;

NonFiniteCounts countsOf(const Statistics& statistics);
/// In a tensor or a Python number. Anything else has none.
NonFiniteCounts countsIn(const Datum& datum, Backend& backend);

}  // namespace pt2opt
