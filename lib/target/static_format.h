#pragma once

#include <optional>

#include "analysis/obstacle.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// How a target keeps activations in int8 from call to call, with scales that are fixed beforehand.
///
/// It computes a call in int8 wherever a dequantize gives each operand, and a quantize alone reads
/// the result. It does so whether or not that was meant, and does not check the scales.
struct StaticFormat {
  /// What a call demands of the scales around it.
  enum class Kind : uint8_t {
    Layer,
    /// All its tensors need one scale and zero point, as for a view, a max pool or a clamp.
    SharesScale,
    Sums,
    Multiplies,
    Averages,
  };

  struct Call {
    Kind kind;
    /// If false, the call may leave the delegate or become several, so int8 would gain nothing. Its
    /// demands hold all the same.
    bool isWorthwhile = true;
    /// The activation function that it computes along with its result; null if there is none.
    Node* activation = nullptr;
    /// Each element of its result is 0 or one of its operands', so their range will do for it.
    bool onlySelects = false;
  };

  static const StaticFormat& ofXnnpack();

  /// The built-in rule file that respells calls which it would otherwise leave in floats.
  std::string_view rules;
  /// Nothing for a call that is always computed in floats.
  std::optional<Call> (*describe)(const Node& call);
  Obstacle (*whyNotTaken)(const Layer& layer);
  /// Whether it would take a call that is meant for floats for one in int8, and fail, if a
  /// dequantize gave its operand, or a quantize read its result. Another call has to stand between
  /// them.
  bool (*misreadsDequantize)(const Node& reader, bool isResultQuantized);
  bool (*misreadsQuantize)(const Node& producer);
  /// The scale of a result and that of an operand, or of a product of operands, may differ by less
  /// than this factor.
  double mostScaleRatio;
  /// How much faster than in floats it multiplies in int8.
  double speedup;
  /// How many FLOPs in floats take as long as it does to read or write a byte.
  double flopsPerByte;
};

}  // namespace pt2opt
