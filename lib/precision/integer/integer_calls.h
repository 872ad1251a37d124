#pragma once

#include <map>

#include "pass/builder.h"
#include "precision/integer/rounding.h"
#include "precision/integer/weight_uses.h"

namespace pt2opt::precision {

/// The stored inputs that stand for one quantized weight.
struct IntegerWeight {
  Grid grid;
  Value* integers = nullptr;
  Value* scales = nullptr;
  /// All zero. Only XNNPACK asks for them.
  Value* zeroPoints = nullptr;
  /// The matrix that blocks of each row were rotated by, and that rotates them back; else null.
  Value* rotation = nullptr;
  /// What XNNPACK is to multiply the features of the input by, before any rotation; else null.
  Value* factors = nullptr;
};

/// The first `count` sizes of `batched`, followed by `length`.
Argument batchSizesOf(const Builder& b, Value& batched, size_t count, int64_t length,
                      const Analysis& analysis);

/// Makes the calls that compute a layer from an integer weight, in the form that a target knows.
class IntegerCalls {
 public:
  IntegerCalls(Rewriter& rewriter, const IntegerFormat& format)
      : rewriter_(rewriter), format_(format) {}

  /// Inserts the calls in front of `use.last()`, and returns the value that can replace its result.
  Value& resultOf(const WeightUse& use, const IntegerWeight& weight);

 private:
  Value& multiplyWidened(const Builder& b, const WeightUse& use, const IntegerWeight& weight);
  Value& multiplyPerToken(const Builder& b, const WeightUse& use, const IntegerWeight& weight);
  Value& lookUp(const Builder& b, const WeightUse& use, const IntegerWeight& weight);
  /// The input, smoothed and rotated as the weight calls for. Layers with the same input share it.
  Value& transformed(const Builder& b, const WeightUse& use, const IntegerWeight& weight,
                     bool isFlattened);
  /// The place for what is made of a layer's input. It is null unless that can be used again.
  Value*& preparedFor(const WeightUse& use);
  /// The activations as a matrix of bfloat16, which layers with the same input share.
  Value& packed(const Builder& b, const WeightUse& use);
  /// Views `rows` with batchSizesOf().
  Value& withBatchOf(const Builder& b, Value& rows, Value& batched, size_t count, int64_t length);

  Rewriter& rewriter_;
  const IntegerFormat& format_;
  std::map<std::pair<const Graph*, const Value*>, Value*> prepared_;
};

}  // namespace pt2opt::precision
