#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "match/constants.h"
#include "pass/rewriter.h"

/// What the passes share that give a convolution or a linear layer other weights.
namespace pt2opt::passes {

/// A call that has a weight and may have a bias.
struct Layer {
  /// The one that gives `result`, if a pass may change it.
  static std::optional<Layer> of(const Value& result, Rewriter& rewriter);

  /// Null for one that is None.
  Value* weight() const { return operand(weightName); }
  Value* bias() const { return operand(biasName); }
  Value* operand(std::string_view name) const;

  Node* node = nullptr;
  std::string weightName = "weight";
  /// Empty for a plain product.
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

  /// Nothing for null, and for a value that is not constant, which sets obstacle().
  std::optional<Tensor> read(const Value* value);
  Reason obstacle() const { return obstacle_; }
  /// The bytes of what has been read that nothing else reads.
  int64_t freed() const { return freed_; }
  Sources sources() const;

  Datum inFloat64(const Tensor& tensor) const;
  /// `weight` with each output channel times its element of `scale`, in float64.
  Datum scaled(const Tensor& weight, const Datum& scale) const;
  /// `values` with the dtype and the strides of `weight`, which decide those of the layer's result.
  Tensor shapedLike(const Tensor& weight, const Datum& values) const;
  /// The same for a bias, which is contiguous.
  Tensor asBias(DType dtype, const Datum& values) const;
  /// Whether `stored` is finite, and has lost no more of any channel of `values` than by rounding.
  bool isFaithful(const Tensor& stored, const Datum& values) const;

  /// Under the layer's name and `suffix`, as a tensor of the kind that was read first.
  Value& store(const std::string& suffix, Tensor tensor);
  /// Null keeps what is there. Returns the layer's result, which is a new one if a plain product
  /// has had to make way for one with a bias.
  Value& setWeights(Value* weight, Value* bias);

 private:
  Rewriter& rewriter_;
  Backend& backend_ = rewriter_.backend();
  match::Constants& constants_;
  const Sharers& sharers_;
  Layer layer_;
  std::vector<const Value*> inputs_;
  int64_t freed_ = 0;
  Reason obstacle_ = Reason::None;
};

/// Why `call` cannot give way to `result` once `layer` has taken over its work. `result` is that of
/// the layer, or follows from it by views and copies.
Reason whyNotAbsorbable(const Node& call, Value& result, const Layer& layer, int64_t growth,
                        Rewriter& rewriter);

}  // namespace pt2opt::passes
