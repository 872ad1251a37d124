#pragma once

#include "target/static_format.h"

namespace pt2opt {

/// What an Ethos-U lacks of TOSA's integer profile, for a call on operands of this dtype.
std::optional<StaticFormat::Limit> limitOfEthosU(const Node& call, DType dtype);

/// An argument such as `stride`, for the two dimensions of an image. One number stands for both.
Dims pairOf(const Node& call, std::string_view name, int64_t fallback);

}  // namespace pt2opt
