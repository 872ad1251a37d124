#pragma once

#include <vector>

#include "analysis/obstacle.h"
#include "ir/ops/layer.h"
#include "pass/rewriter.h"
#include "precision/weight_rows.h"

namespace pt2opt::precision {

/// A layer whose weight is a constant.
struct WeightUse {
  Node& call() const { return layer.call(); }
  bool isLookup() const { return layer.kind() == Layer::Kind::Embedding; }
  bool isLinear() const { return layer.kind() == Layer::Kind::Linear; }
  bool isConvolution() const { return layer.kind() == Layer::Kind::Convolution; }
  int64_t rows() const { return matrix.geometry.sizes[0]; }
  int64_t columns() const { return columnsOf(matrix); }
  /// The input of the whole layer, which Core ATen may flatten before the product.
  Value& input() const { return views ? *views->before->self() : *layer.input(); }
  /// The last call of the layer.
  Node& last() const { return views ? *views->after : call(); }

  /// The kind of the tensors that take the weight's place. They cannot be trained, so are no
  /// parameters.
  InputSpec specOfIntegers() const {
    const InputSpec& original = *stored->spec();
    return {.kind = original.kind <= InputKind::Buffer ? InputKind::Buffer : InputKind::Constant,
            .persistent = original.persistent};
  }

  Layer layer;
  /// Set if they are replaced along with the product.
  std::optional<Layer::BatchViews> views = std::nullopt;
  /// The stored tensor that the weight is a view of.
  const Value* stored = nullptr;
  /// The weight, with a row for each output channel or index. That of a convolution keeps its
  /// further dimensions.
  Tensor matrix = {};
  /// The calls that only check the type of the stored tensor, and have to go with it.
  std::vector<const Node*> typeChecks = {};
};

/// A storage and an offset in it. Tied weights share both, and neighbours in a storage do not.
using WeightIdentity = std::pair<const Storage*, int64_t>;

inline WeightIdentity identityOf(const Tensor& weight) {
  return {weight.storage.get(), weight.geometry.offset};
}

/// Returns the layers that `judge` has no obstacle for, in the order in which their last calls
/// run. All other layers get a remark. If one reader of a tensor needs it unquantized, no reader of
/// it is returned, so tied weights stay tied and none is stored twice.
std::vector<WeightUse> findWeightUses(Rewriter& rewriter, bool takesConvolutions,
                                      FunctionRef<Obstacle(const WeightUse&)> judge);

}  // namespace pt2opt::precision
