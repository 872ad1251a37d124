#pragma once

#include "infer/derive.h"
#include "ir/ops/higher_order.h"

/// How types cross the edges of subgraphs.
namespace pt2opt {

/// The type that the operand at `index` has inside the bodies; nothing if that cannot be told.
std::optional<Type> typeInsideBodies(const HigherOrderCall& call, size_t index);

/// The call's results, from what its bodies return.
Derivation deriveFromBodies(const Node& node, const HigherOrderCall& call, TypeDeriver& deriver);

}  // namespace pt2opt
