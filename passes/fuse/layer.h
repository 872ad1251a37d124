#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "match/constants.h"
#include "pass/rewriter.h"

/// Shared by the passes that give a convolution or a linear layer new weights.
namespace pt2opt::passes {

/// A call that has a weight and may have a bias.
struct Layer {
  /// The layer whose call gives `result`. Nothing if that is no layer, or if no pass may change it.
  static std::optional<Layer> of(const Value& result, Rewriter& rewriter);

  /// Null if the call does not pass a tensor for it.
  Value* weight() const { return operand(weightName); }
  Value* bias() const { return operand(biasName); }
  Value* operand(std::string_view name) const;

  Node* node = nullptr;
  std::string weightName = "weight";
  /// Empty for `mm` and `matmul`, which take no bias.
  std::string biasName = "bias";
  /// The weight is [in, out / groups, ...], rather than [out, in / groups, ...].
  bool isTransposed = false;
  int64_t groups = 1;
};

/// How many names each storage has in the state.
using Sharers = std::unordered_map<const Storage*, int>;
Sharers countSharers(const Program& program);

/// One change of a layer's weights. It keeps track of the stored tensors that go into it.
class LayerEdit {
 public:
  LayerEdit(Rewriter& rewriter, match::Constants& constants, const Sharers& sharers, Layer layer)
      : rewriter_(rewriter), constants_(constants), sharers_(sharers), layer_(std::move(layer)) {}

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
  std::string name_ = layer_.node->name();
  std::vector<const Value*> inputs_;
  int64_t freed_ = 0;
  Reason obstacle_ = Reason::None;
};

/// Why `call` cannot be replaced by `result` once the layer's weights do its work; Reason::None if
/// it can. `result` is the layer's result, or follows from it by views and copies.
Reason whyNotAbsorbable(const Node& call, Value& result, const Layer& layer, int64_t growth,
                        Rewriter& rewriter);

}  // namespace pt2opt::passes
