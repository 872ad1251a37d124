#pragma once

#include "analysis/analysis.h"

/// The rules for trust in dtypes, ranks and sizes. An operator that they do not name is probed at
/// small sizes, and gets no trust if that tells nothing. So a gap here never costs a result.
namespace pt2opt {

/// Whether the record of the call's results is right at dynamic sizes 0 and 1 too, provided that
/// those of its operands are.
bool holdsAtSmallSizes(const Node& node, const Analysis& analysis);

/// For all results of the call; at most Trust::Sizes.
Trust trustInSizes(const Node& node, const Analysis& analysis);

/// Whether a size, or the number itself, is symbolic.
bool isDynamic(const Value& value);

}  // namespace pt2opt
