#pragma once

#include "assess/dataflow.h"
#include "target/static_format.h"

namespace pt2opt {

/// What a delegate that takes nothing but integers makes of a call.
enum class Partitioning : uint8_t {
  /// It has no form of the call in integers.
  Unsupported,
  InFloats,
  /// A layer with a weight of integers, but without the mark.
  Unmarked,
  DynamicSizes,
  /// A quantize or a dequantize, beside a call or a caller that has floats.
  AtEdge,
  /// It has the mark, but the format does not describe it. Another quantizer may know better.
  Unknown,
  Taken,
};

IdMap<Node, Partitioning> partition(const Dataflow& dataflow, const StaticFormat& format);

/// Why the call is outside the delegate, as the table of such calls says it.
std::string describe(Partitioning outcome, const Node& call, const StaticFormat& format);

}  // namespace pt2opt
