#pragma once

#include <optional>

#include "ir/graph.h"

/// Where a call moves elements, as far as its arguments and recorded types tell.
namespace pt2opt {

/// The order in which a permuting view, or its copying form, takes its argument's dimensions.
std::optional<Dims> permutationOf(const Node& node);

/// Whether the call moves a tensor to another device. That always makes a copy, although `to` and
/// `type_as` may return their argument when it stays where it is.
bool isTransfer(const Node& call);

}  // namespace pt2opt
