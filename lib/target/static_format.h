#pragma once

#include <optional>
#include <span>

#include "analysis/obstacle.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// How a target keeps activations in int8 from call to call, with scales that are fixed beforehand.
///
/// It computes a call in int8 wherever a dequantize gives each operand, and a quantize alone reads
/// the result. It does so whether or not that was meant, and does not check the scales. Where it
/// has int16 too, what is said of int8 holds for both.
struct StaticFormat {
  /// What a call demands of the scales around it.
  enum class Kind : uint8_t {
    Layer,
    /// All its tensors need one scale and zero point, as for a view, a max pool or a clamp.
    SharesScale,
    /// Its operands need one dtype.
    Sums,
    Multiplies,
    /// It has one operand, as an average does, and its result has a scale of its own.
    Rescales,
    /// A function of single elements that is read from a table. Its result needs the dtype of its
    /// operand. For int16, the table has kTableSegments straight pieces.
    LooksUp,
  };
  static constexpr int64_t kTableSegments = 512;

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

  /// Why some chips cannot run a call, though the back end as a whole takes it.
  struct Limit {
    /// Empty for all.
    std::span<const std::string_view> chips;
    std::string reason;
    /// Whether lowering stops there, and does not leave the call to the CPU.
    bool fails = false;
  };

  /// What a search goes by.
  struct Rates {
    /// How much faster than in floats it multiplies in int8.
    double speedup;
    /// How many FLOPs in floats take as long as it does to read or write a byte.
    double flopsPerByte;
  };

  static const StaticFormat& ofXnnpack();
  static const StaticFormat& ofTosa();
  /// The format that a call of a quantized program was written in. A file does not name its back
  /// end, so a call without a mark counts as XNNPACK's.
  static const StaticFormat& of(const Node& call);

  /// Whether the call has the mark, or none is needed.
  bool isMarked(const Node& call) const;
  /// The `custom` metadata of the call, with the mark added.
  std::string withMark(const Node& call) const;

  /// The built-in rule files that respell calls which it would otherwise leave in floats.
  std::span<const std::string_view> rules;
  /// Nothing for a call that is always computed in floats.
  std::optional<Call> (*describe)(const Node& call);
  Obstacle (*whyNotTaken)(const Layer& layer);
  /// For a call that it describes, and whose operands have this dtype.
  std::optional<Limit> (*limitOn)(const Node& call, DType dtype) = [](const Node&, DType) {
    return std::optional<Limit>();
  };
  /// Whether it would take a call that is meant for floats for one in int8, and fail, if a
  /// dequantize gave its operand, or a quantize read its result. Another call has to stand between
  /// them.
  bool (*misreadsDequantize)(const Node& reader, bool isResultQuantized) = [](const Node&, bool) {
    return false;
  };
  bool (*misreadsQuantize)(const Node& producer) = [](const Node&) { return false; };
  /// The key in the `custom` metadata of a call that says that it is meant for integers. Without
  /// one, the conversions around a call decide.
  std::string_view markKey = {};

  /// If not, a call in floats leaves the delegate, and so does one on a constant in floats.
  bool takesFloats = true;
  /// A layer that has int16 on one side needs it on the other too.
  bool hasInt16 = false;
  /// A bias is stored as int32, at the product of the scales of the input and the weight.
  bool hasIntegerBias = false;
  /// An activation function is a call of its own, with the scale of its result for its operand too.
  bool roundsBeforeActivation = false;
  /// The scale of an operand, or of a product of operands, has to be less than `mostGain` times
  /// that of the result. The other way round, the factor is `mostAttenuation`.
  double mostGain;
  double mostAttenuation;
  Rates rates;
};

}  // namespace pt2opt
