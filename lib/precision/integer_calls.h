#pragma once

#include <map>

#include "precision/rounding.h"
#include "precision/weight_uses.h"

namespace pt2opt::precision {

enum class Target : uint8_t { Aten, Xnnpack };

/// The stored inputs that stand for one quantized weight.
struct IntegerWeight {
  Grid grid;
  Value* integers = nullptr;
  Value* scales = nullptr;
  /// All zero. Only XNNPACK asks for them.
  Value* zeroPoints = nullptr;
};

/// Makes the calls that compute a layer from an integer weight, in the form that a target knows.
class IntegerCalls {
 public:
  IntegerCalls(Rewriter& rewriter, Target target) : rewriter_(rewriter), target_(target) {}

  /// Inserts the calls in front of `use.last`, and returns the value that can replace its result.
  Value& resultOf(const WeightUse& use, const IntegerWeight& weight);

 private:
  Value& lookUp(const WeightUse& use, const IntegerWeight& weight);
  Value& multiplyInAten(const WeightUse& use, const IntegerWeight& weight);
  Value& multiplyInXnnpack(const WeightUse& use, const IntegerWeight& weight);

  Value& call(std::string op, std::vector<Argument> arguments);
  Argument stored(Value* input);
  Value& cast(Value& value, DType dtype);
  Value& plus(Value& value, Value* bias);
  /// The activations as a matrix of bfloat16, which layers with the same input share.
  Value& packed(const WeightUse& use);
  /// Views `rows` with the first `count` sizes of `batched`, followed by `length`.
  Value& withBatchOf(Value& rows, Value& batched, size_t count, int64_t length);

  Rewriter& rewriter_;
  Target target_;
  /// The call before which the new ones go.
  const Node* next_ = nullptr;
  std::map<std::pair<const Graph*, const Value*>, Value*> packed_;
};

}  // namespace pt2opt::precision
