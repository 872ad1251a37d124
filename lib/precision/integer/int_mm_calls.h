#pragma once

#include <map>

#include "precision/integer/integer_calls.h"
#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// Makes the calls that compute a layer by `aten._int_mm`, with nothing but ATen:
///
///     y = aten.linear(x, w, b)  =>  t = transform(x)               # see input_transform.h
///                                   peak = t.abs().amax(-1)
///                                   q = int8(round(127 * t / peak))
///                                   y = b + aten._int_mm(q, w_integers) * peak * w_scales
///
/// A convolution has one peak for each image. Its integers are padded, and each window of them is
/// copied into a row. In eager PyTorch every call is a pass over memory, so there are as few as can
/// be.
class IntMmCalls {
 public:
  IntMmCalls(Rewriter& rewriter, const Quantization& quantization)
      : rewriter_(rewriter), quantization_(quantization) {}

  /// Inserts the calls in front of `use.last()`, and returns the value that can replace its result.
  /// `use` is that of the layer, in the rewriter's program.
  Value& resultOf(const IntegerLayer& layer, const WeightUse& use);

 private:
  /// An input in 8 bits, with its features or channels last. The largest integer stands for a peak.
  struct Rounded {
    Value* integers = nullptr;
    Value* peaks = nullptr;
  };

  Value& lookUp(const IntegerLayer& layer, const WeightUse& use);
  Value& linear(const Builder& b, const IntegerLayer& layer, const WeightUse& use);
  Value& convolution(const Builder& b, const IntegerLayer& layer, const WeightUse& use);

  Value& transformed(const Builder& b, const InputTransform& transform, const WeightUse& use);
  Rounded rounded(const Builder& b, Value& floats, const Dims& sharing, bool isUnsigned);
  Value& untracked(const Builder& b, Value& value);
  Value& product(const Builder& b, Value& rows, const IntegerLayer& layer, const WeightUse& use);
  Value& scaled(const Builder& b, Value& sums, Value* peaks, Value& scales, Value* bias);

  Value& table(const IntegerLayer& layer, const WeightUse& use);
  Value& factor(const Builder& b, const IntegerLayer& layer, const WeightUse& use);
  Value& scalesOver(int64_t steps, const IntegerLayer& layer, const WeightUse& use);
  Value& rotationOf(const InputTransform& transform);
  /// Stores a tensor that belongs to no weight, once for each name.
  Value& constant(const std::string& name, FunctionRef<Tensor()> make);
  const RoundedWeight& weightOf(const IntegerLayer& layer) const {
    return quantization_.weights()[layer.weight];
  }

  Rewriter& rewriter_;
  const Quantization& quantization_;
  /// By IntegerLayer::firstReader, and whether each pixel has a peak of its own.
  std::map<std::pair<size_t, bool>, Rounded> inputs_;
  std::map<size_t, Value*> integers_;
  std::map<std::pair<size_t, int64_t>, Value*> scales_;
  /// The addends and the factors of smoothing.
  std::map<const InputTransform*, std::pair<Value*, Value*>> smoothings_;
  std::map<std::string, Value*> constants_;
};

}  // namespace pt2opt::precision
