#pragma once

#include <map>

#include "pass/builder.h"
#include "precision/integer/int_mm_weights.h"
#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// Makes the calls that compute a layer by `aten._int_mm`, with nothing but ATen:
///
///     y = aten.linear(x, w, b)  =>  t = transform(x)               # see input_transform.h
///                                   peak = t.abs().amax(-1)
///                                   q = int8(round(127 * t / peak))
///                                   y = b + aten._int_mm(q, w_integers) * peak * w_scales
///
/// Linear layers that read one input share all but the last step. A convolution has one peak for
/// each image, and copies each window of its integers into a row. In eager PyTorch every call is a
/// pass over memory and a few microseconds of Python, so there are as few as can be.
class IntMmCalls {
 public:
  IntMmCalls(Rewriter& rewriter, const Quantization& quantization, const IntegerPlan& plan);

  /// Inserts the calls in front of `use.last()`, and returns the value that can replace its result.
  /// `use` is that of the layer, in the rewriter's program. The layers have to come in their order.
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
  void multiply(const Builder& b, const IntegerLayer& layer, const WeightUse& use);

  Value& transformed(const Builder& b, const InputTransform& transform, const WeightUse& use);
  Rounded rounded(const Builder& b, Value& floats, const Dims& sharing, bool isUnsigned);
  Value& untracked(const Builder& b, Value& value);
  Value& inFloats(const Builder& b, Value& sums, Value* peaks);

  const RoundedWeight& weightOf(const IntegerLayer& layer) const {
    return quantization_.weights()[layer.weight];
  }
  bool isJoinable(const IntegerLayer& layer) const {
    return layer.use.isLinear() && weightOf(layer).layers.size() == 1;
  }

  Rewriter& rewriter_;
  const Quantization& quantization_;
  IntMmWeights weights_{rewriter_, quantization_.weights()};
  /// By IntegerLayer::firstReader, whether it is unsigned, and whether each token or pixel has a
  /// peak of its own.
  std::map<std::tuple<size_t, bool, bool>, Rounded> inputs_;
  /// By IntegerLayer::firstReader, the layers that go into one product.
  std::map<size_t, std::vector<const IntegerLayer*>> joined_;
  /// The product of each linear layer times the peaks.
  std::map<const IntegerLayer*, Value*> products_;
};

}  // namespace pt2opt::precision
