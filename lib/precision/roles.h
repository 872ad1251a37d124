#pragma once

#include "analysis/effects.h"

namespace pt2opt::precision {

/// What 16 bits do to a call. Only the first four can run in them.
enum class Role : uint8_t {
  /// A matrix product, a convolution or attention. It is what 16 bits are for, and its kernel sums
  /// in float32.
  Product,
  /// An embedding, which gives rows of its weight as they are.
  Lookup,
  /// It is as good in either precision, and so takes that of its operands.
  Follower,
  /// It gives another view of the same memory, and so has no precision of its own.
  View,
  /// A sum, a power or the like, which overflows, underflows or loses digits.
  Delicate,
  /// It takes an angle, where an error that is small beside the angle is large beside the result.
  Periodic,
  /// It reads only sizes, or hands its operands to subgraphs.
  Bystander,
  /// Anything else. It may not even have a kernel for 16 bits.
  Other,
};

Role roleOf(const Node& call, const Effects& effects);

inline bool isFloat32(const Value& value) {
  return value.tensorType() != nullptr && value.tensorType()->dtype == DType::Float32;
}

}  // namespace pt2opt::precision
