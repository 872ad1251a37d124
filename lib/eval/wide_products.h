#pragma once

#include <optional>

#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt {

/// The result of a large product, convolution or attention of 16-bit floats, computed in float32;
/// nothing for any other call. Most CPUs have no instructions for 16-bit floats, and take several
/// times as long on them. Both ways sum in float32, but in another order, so the last bit of some
/// elements differs.
std::optional<Datum> multiplyInFloat32(const Node& call, const OperatorSchema& schema,
                                       Backend::Arguments arguments, Backend& backend);

}  // namespace pt2opt
