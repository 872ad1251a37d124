#pragma once

#include "analysis/analysis.h"

/// The rules for trust in dtypes, ranks and sizes. An operator that no rule covers is probed at
/// small sizes, and its record is distrusted if that tells nothing. So a missing rule can cost an
/// optimisation, but never makes a result wrong.
namespace pt2opt {

/// Whether the record of the call's results is right at dynamic sizes 0 and 1 too, provided that
/// those of its operands are.
bool holdsAtSmallSizes(const Node& node, const Analysis& analysis);

/// The trust in the recorded types of all of the call's results; at most Trust::Sizes.
Trust trustInSizes(const Node& node, const Analysis& analysis);

/// Whether the value is a tensor with a symbolic size, or a symbolic number.
bool isDynamic(const Value& value);

}  // namespace pt2opt
