#pragma once

#include <vector>

#include "analysis/analysis.h"
#include "ir/ops/layer.h"

/// The calls of a decomposed linear layer; see ir/ops/layer.h.
///
/// XNNPACK finds these calls by their metadata, which names `torch.nn.Linear`, and puts one
/// `linear(x, weight, bias)` in their place without a look at what they are. So that metadata is a
/// claim about the calls, and must not outlive a change that makes it false.
namespace pt2opt {

struct LinearClaim {
  /// Whether these calls still compute `linear` of the values that enter them.
  bool isWhole() const;
  /// The value outside the layer that the product's second factor comes from; null if there is
  /// none.
  const Value* weight() const;

  std::vector<Node*> calls = {};
  Layer product;
};

/// Rewrites the metadata of such a call to name a plain module at the same path.
void withdrawClaim(Metadata& metadata);

/// Each set of calls that claims to be such a layer, and has a matrix product.
std::vector<LinearClaim> findLinearClaims(Graph& graph);

/// The `bmm` of each such layer that repeats its weight for a batch. XNNPACK takes the repeated
/// weight for the layer's own, and fails.
std::vector<const Node*> batchedLinearProducts(Graph& graph);

/// The calls of the layers that XNNPACK takes only while they are whole: those whose weight is not
/// frozen, so that its transpose cannot be folded, and those that flatten two dynamic sizes.
/// Folding or merging one of their views would cost more than it saves.
IdMap<Node, bool> callsOfLayersToKeepWhole(const Program& program, const Analysis& analysis);

}  // namespace pt2opt
