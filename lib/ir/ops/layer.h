#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

/// How a linear layer, a convolution or an embedding is spelt. Whatever looks for one, or for its
/// parts, asks here.
///
/// Export writes `y = aten.linear(x, weight, bias)`, and `run_decompositions()` makes of that:
///
///     v = aten.view(x, [6, 8])
///     t = aten.permute(weight, [1, 0])
///     m = aten.addmm(bias, v, t)
///     y = aten.view(m, [2, 3, 4])
namespace pt2opt {

struct LayerSpelling;

/// A call that applies a weight to an input, and may add a bias. Any plain matrix product counts,
/// with its right factor as the weight: whether that is a constant is for a pass to ask.
class Layer {
 public:
  enum class Kind : uint8_t { Linear, Convolution, Embedding };

  /// The two views with which Core ATen flattens a batch into rows, and restores it.
  struct BatchViews {
    Node* before;
    Node* after;
  };

  /// How the kernel of a convolution moves along one dimension of its input.
  struct Slide {
    /// From the first tap to the last.
    int64_t span() const { return (dilation * (taps - 1)) + 1; }
    /// Whether each element of the result reads just the element at its own place.
    bool isPointwise() const { return taps == 1 && stride == 1 && before == 0 && after == 0; }

    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    /// The zeros that it pads with.
    int64_t before = 0;
    int64_t after = 0;
  };

  /// Nothing for any other call. What it answers follows later edits of the call's operands.
  static std::optional<Layer> of(const Node& call);

  Node& call() const { return *call_; }
  Kind kind() const;
  /// Whether it is `mm` or the like, which more often multiplies two activations.
  bool isPlainProduct() const;
  /// Whether its weight has to be a batch of matrices, as that of `bmm` does.
  bool takesBatchedWeight() const;
  /// Whether it multiplies its product or its bias by a factor.
  bool isScaled() const;
  /// Whether the operator has a parameter for a bias.
  bool takesBias() const;

  /// Each is null if the call passes no value for it.
  Value* input() const;
  Value* weight() const;
  Value* bias() const;
  Value& result() const { return *call_->result(); }
  /// The weight as one matrix, which Core ATen may have expanded to a batch. It may still have
  /// leading sizes of 1. Null if the call does not use its weight as one matrix.
  const Value* matrix() const;

  /// 0 for a weight of [out, in / groups, ...], and 1 for one of [in, out / groups, ...].
  size_t outputAxis() const;
  /// 0 if it is not a plausible literal.
  int64_t groups() const;
  /// How many dimensions of the result follow its channels.
  size_t dimensionsAfterChannels() const;
  /// One for each of those dimensions. Empty unless it is a convolution that is not transposed, and
  /// is given plausible literals.
  std::vector<Slide> slides() const;

  /// Nothing unless the views are there, and their recorded sizes agree.
  std::optional<BatchViews> batchViews() const;
  /// The activation function that alone reads the result, behind any batch views; else null.
  Node* activation() const;

  /// The names of the operator's parameters.
  std::string_view weightName() const;
  std::string_view biasName() const;
  /// The same layer on other operands. `bias` may be null unless isScaled(). A product without a
  /// place for a bias becomes one with, which takes only matrices.
  CallSpec with(Value& input, Value& weight, Value* bias) const;

 private:
  Layer(Node& call, const LayerSpelling& spelling) : call_(&call), spelling_(&spelling) {}

  Node* call_;
  const LayerSpelling* spelling_;
};

bool isConvolution(const Node& call);
/// It also answers for a device's own convolutions, and for their gradients.
bool isTransposedConvolution(const Node& call);
/// Whether it is a linear layer whose weight is not a batch of matrices by its very operator.
bool isLinear(const Node& call);
/// Whether it multiplies exactly two matrices, as a decomposed linear layer does.
bool isMatrixProduct(const Node& call);

/// Whether the call is the transpose of a decomposed linear layer's weight.
bool transposesWeight(const Node& call);
/// Whether the call is a `view` right before or after a matrix product.
bool isViewBesideProduct(const Node& call);

/// Whether a layer, or another product such as attention, adds its operand `name`.
bool isAddend(const Node& product, std::string_view name);
/// Whether that operand is a layer's bias, rather than a mask or the like.
bool isBias(const Node& product, std::string_view name);

/// The patterns `y = product(x)` and `y = convolution()`, as a rule file.
std::string_view layerPatterns();

}  // namespace pt2opt
