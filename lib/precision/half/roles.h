#pragma once

#include "analysis/effects.h"
#include "ir/ops/layer.h"

namespace pt2opt::precision {

/// What 16 bits do to a call. Only the first four can run in them.
enum class Role : uint8_t {
  /// A matrix product, a convolution or attention. It is what 16 bits are for, and its kernel sums
  /// in float32.
  Product,
  /// An embedding, which gives rows of its weight as they are.
  Lookup,
  /// A call that is as good in either precision, and so takes that of its operands.
  Promoting,
  /// A call that gives another view of the same memory, and so has no precision of its own.
  View,
  /// A sum, a power or the like, which overflows, underflows or loses digits.
  Delicate,
  /// A function of an angle. Rounding a large angle changes the result entirely.
  Periodic,
  /// A call that reads only types and sizes, or hands its operands to subgraphs.
  Neutral,
  /// Anything else. It may not even have a kernel for 16 bits.
  Other,
};

Role roleOf(const Node& call, const Effects& effects);

/// Whether the call takes its operand `name` in float32 even if it is narrow itself. A batch norm
/// does so with its vectors, since 16 bits may not hold a variance or its `eps`.
bool staysWideInNarrowCall(const Node& call, std::string_view name);
/// Whether the call computes with integers or dynamic sizes, which may be far larger than in any
/// sample. Arguments that only index or shape do not count.
bool takesUnboundedNumbers(const Node& call);

inline bool isFloat32(const Value& value) {
  return value.tensorType() != nullptr && value.tensorType()->dtype == DType::Float32;
}

/// Visits the float32 operands of a call, each with the name of its parameter.
void forEachFloat(const Node& call, FunctionRef<void(std::string_view, const Value&)> visit);

}  // namespace pt2opt::precision
