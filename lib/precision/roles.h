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
  /// A call that is as good in either precision, and so takes that of its operands.
  Follower,
  /// A call that gives another view of the same memory, and so has no precision of its own.
  View,
  /// A sum, a power or the like, which overflows, underflows or loses digits.
  Delicate,
  /// A function of an angle. Rounding a large angle changes the result entirely.
  Periodic,
  /// A call that reads only types and sizes, or hands its operands to subgraphs.
  Bystander,
  /// Anything else. It may not even have a kernel for 16 bits.
  Other,
};

Role roleOf(const Node& call, const Effects& effects);

inline bool isFloat32(const Value& value) {
  return value.tensorType() != nullptr && value.tensorType()->dtype == DType::Float32;
}

}  // namespace pt2opt::precision
