#pragma once

#include <vector>

#include "pass/rewriter.h"
#include "precision/obstacle.h"

namespace pt2opt::precision {

/// A linear layer or an embedding, however the program spells it.
struct WeightUse {
  bool isLookup() const { return atenName(*call) == "embedding"; }
  int64_t rows() const { return matrix.geometry.sizes[0]; }
  int64_t columns() const { return matrix.geometry.sizes[1]; }

  /// The product or the lookup.
  Node* call = nullptr;
  /// The last call of the layer: `call`, or the view with which Core ATen restores the batch.
  Node* last = nullptr;
  /// What `call` reads: the activations or the indices.
  Value* operand = nullptr;
  /// The input of the whole layer: `operand`, or the tensor that Core ATen has flattened into it.
  Value* input = nullptr;
  Value* bias = nullptr;
  /// The stored tensor that the weight is a view of.
  const Value* stored = nullptr;
  /// The weight, with a row for each output channel or index.
  Tensor matrix = {};
};

/// Returns the layers that `judge` has no obstacle for, in the order in which their `last` calls
/// run. All other layers get a remark. If one reader of a tensor needs it unquantized, no reader of
/// it is returned, so tied weights stay tied and none is stored twice.
std::vector<WeightUse> findWeightUses(Rewriter& rewriter,
                                      FunctionRef<Obstacle(const WeightUse&)> judge);

}  // namespace pt2opt::precision
