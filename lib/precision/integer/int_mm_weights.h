#pragma once

#include <map>

#include "precision/integer/integer_layers.h"

namespace pt2opt::precision {

/// Stores what the calls around `aten._int_mm` read, each tensor once. They all lie at the top of
/// the model, since `module()` takes as long to fetch one from a nested module as to make a call.
///
/// Each `use` is that of the layer, in the rewriter's program.
class IntMmWeights {
 public:
  /// What a layer's input is multiplied by, and what is then added to it.
  struct Smoothing {
    Value* factors = nullptr;
    Value* addends = nullptr;
  };

  IntMmWeights(Rewriter& rewriter, const std::vector<RoundedWeight>& weights)
      : rewriter_(rewriter), weights_(weights) {}

  /// The integers as an embedding needs them, with a row for each index.
  Value& table(const IntegerLayer& layer, const WeightUse& use);
  /// The integers of some layers side by side, as [features, outputs]. `use` is that of the first.
  /// The features of a window are its taps and then its channels.
  Value& matrix(const std::vector<const IntegerLayer*>& layers, const WeightUse& use);
  /// The scale of each output, divided by `steps`, in the last of so many dimensions.
  Value& scales(const IntegerLayer& layer, const WeightUse& use, int64_t steps, size_t rank = 1);
  /// For a layer whose input is smoothed: what that takes from the result, plus IntegerLayer::bias.
  Value& bias(const IntegerLayer& layer, const WeightUse& use);
  Smoothing smoothing(const InputTransform& transform, const WeightUse& use);
  Value& rotation(const InputTransform& transform);
  /// A vector or a column of one number.
  Value& filled(const std::string& name, const Dims& sizes, float number);

 private:
  Value& store(const WeightUse& use, std::string_view suffix, Tensor tensor,
               const Sources& sources = {});
  Value& constant(const std::string& name, FunctionRef<Tensor()> make);

  Rewriter& rewriter_;
  const std::vector<RoundedWeight>& weights_;
  /// By the index of the weight.
  std::map<size_t, Value*> integers_;
  std::map<std::tuple<size_t, int64_t, size_t>, Value*> scales_;
  std::map<const InputTransform*, Smoothing> smoothings_;
  std::map<std::string, Value*> constants_;
};

}  // namespace pt2opt::precision
