#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/ops/layer.h"
#include "match/constants.h"
#include "match/rule.h"
#include "pass/rewriter.h"

/// Shared by the passes that give a convolution or a linear layer new weights.
namespace pt2opt::passes {

/// The layer whose call gives `result`. Nothing if no pass may change it, or if new weights could
/// not take in what follows it.
std::optional<Layer> editableLayer(const Value& result, Rewriter& rewriter);

/// Reads rules/layers.rules, and the patterns that it builds on.
void readLayerPatterns(match::RuleSet& rules);

/// How many names each storage has in the state.
using Sharers = std::unordered_map<const Storage*, int>;
Sharers countSharers(const Program& program);

/// One change of a layer's weights. It keeps track of the stored tensors that go into it.
class LayerEdit {
 public:
  LayerEdit(Rewriter& rewriter, match::Constants& constants, const Sharers& sharers,
            const Layer& layer)
      : rewriter_(rewriter), constants_(constants), sharers_(sharers), layer_(layer) {}

  /// Computes a constant, and records it as a source of the new weights. Returns nothing for null,
  /// and for a value that is not constant, in which case obstacle() says why.
  std::optional<Tensor> read(const Value* value);
  Reason obstacle() const { return obstacle_; }
  /// The stored bytes that the edit frees: those that read() has seen and no other call reads.
  int64_t freed() const { return freed_; }
  Sources sources() const;

  Datum inFloat64(const Tensor& tensor) const;
  /// `weight` with each output channel times its element of `scale`, in float64.
  Datum scaled(const Tensor& weight, const Datum& scale) const;
  /// `values` with the dtype and the strides of `weight`, which decide those of the layer's result.
  Tensor shapedLike(const Tensor& weight, const Datum& values) const;
  /// `values` as a contiguous tensor of `dtype`.
  Tensor asBias(DType dtype, const Datum& values) const;
  /// Whether `stored`, which is `values` cast to the layer's dtype, is finite and has lost no more
  /// of any channel than rounding explains.
  bool isFaithful(const Tensor& stored, const Datum& values) const;

  /// Stores a new weight or bias, named after the layer with `suffix`. It is of the same kind, such
  /// as a parameter or a buffer, as the first tensor that was read.
  Value& store(const std::string& suffix, Tensor tensor);
  /// Has the layer read these; null keeps the old one. Returns the layer's result. If `mm` or
  /// `matmul` gets a bias, that is the result of a new `addmm`, which its users then read.
  Value& setWeights(Value* weight, Value* bias);
  /// Replaces `call`, whose work the new weights do, by `result`. That is the layer's result, or
  /// follows from it by views and copies. `parts` are any other calls that went into the weights.
  Reason absorb(Node& call, Value& result, std::string action, int64_t growth,
                std::vector<const Node*> parts = {});

 private:
  Rewriter& rewriter_;
  Backend& backend_ = rewriter_.backend();
  match::Constants& constants_;
  const Sharers& sharers_;
  Layer layer_;
  std::string name_ = layer_.call().name();
  std::vector<const Value*> inputs_;
  int64_t freed_ = 0;
  Reason obstacle_ = Reason::None;
};

/// Why `call` cannot be replaced by `result` once the layer's weights do its work; Reason::None if
/// it can. `result` is the layer's result, or follows from it by views and copies.
Reason whyNotAbsorbable(const Node& call, Value& result, const Layer& layer, int64_t growth,
                        Rewriter& rewriter);

}  // namespace pt2opt::passes
