#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/views.h"
#include "ir/traits.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

/// A call that has a weight and may have a bias.
struct Layer {
  Node* node = nullptr;
  std::string weightName = "weight";
  std::string biasName = "bias";
  /// The weight is [in, out / groups, ...], rather than [out, in / groups, ...].
  bool isTransposed = false;
  int64_t groups = 1;
};

class BatchNormFolder {
 public:
  explicit BatchNormFolder(Rewriter& rewriter)
      : rewriter_(rewriter), analysis_(rewriter.analysis()), backend_(rewriter.backend()) {
    for (const auto& [fqn, stored] : rewriter.program().state)
      ++sharers_[stored.tensor.storage.get()];
  }

  void visit(Node& norm) {
    if (!has(norm, Trait::BatchNorm) || norm.self() == nullptr || norm.results().empty() ||
        norm.quantization) {
      return;
    }
    const std::optional<Layer> layer = layerOf(*norm.self());
    const Reason reason = layer ? fold(norm, *layer) : Reason::None;
    if (reason != Reason::None) rewriter_.remarkKept(norm, reason);
  }

 private:
  std::optional<Literal> literalOf(const Node& node, std::string_view name) {
    return literalArgument(node, *backend_.schema(node.op()), name);
  }

  std::optional<Layer> layerOf(const Value& result) {
    Node* node = result.producer();
    if (node == nullptr || node->quantization || result.tensorType() == nullptr ||
        analysis_.whyUntouchable(*node) != Reason::None) {
      return std::nullopt;
    }
    const std::string_view name = atenName(*node);
    const auto isOne = [&](std::string_view factor) {
      return toReal(literalOf(*node, factor).value_or(None())) == 1.0;
    };
    if (name == "mm" || (name == "addmm" && isOne("alpha") && isOne("beta")))
      return Layer{node, "mat2", name == "mm" ? "" : "self", true};
    if (name == "linear") return Layer{node};
    if (!has(*node, Trait::Convolution)) return std::nullopt;
    const double groups = toReal(literalOf(*node, "groups").value_or(None())).value_or(0);
    if (groups < 1 || groups > INT32_MAX) return std::nullopt;
    return Layer{.node = node,
                 .isTransposed = has(*node, Trait::TransposedConvolution) ||
                                 literalOf(*node, "transposed") == Literal(true),
                 .groups = static_cast<int64_t>(groups)};
  }

  /// Nothing for an argument that is None, and for one that is not frozen, which sets `obstacle_`.
  /// It sees through the transpose with which Core ATen hands a weight to `addmm`.
  std::optional<Tensor> constantOf(const Node& node, std::string_view name) {
    const Value* value = node.argument(name) != nullptr ? node.argument(name)->value() : nullptr;
    if (value == nullptr) return std::nullopt;
    const bool isTranspose =
        value->producer() != nullptr && permutationOf(*value->producer()) == Dims{1, 0};
    const Value& base = isTranspose ? *value->producer()->self() : *value;
    const Value* input = analysis_.frozenInput(base);
    if (input == nullptr || analysis_.facts(*value).isWritten ||
        !rewriter_.program().storedFor(*input).tensor.hasValues()) {
      obstacle_ = input != nullptr  ? Reason::NoValues
                  : base.isStored() ? analysis_.whyNotFrozen(base)
                                    : Reason::NotConstant;
      return std::nullopt;
    }
    Tensor tensor = rewriter_.program().storedFor(*input).tensor;
    if (isTranspose) {
      std::ranges::reverse(tensor.geometry.sizes);
      std::ranges::reverse(tensor.geometry.strides);
    }
    const bool isFreed = value->hasOneUse() && &base == input && input->hasOneUse() &&
                         sharers_[tensor.storage.get()] == 1;
    freed_ += isFreed ? tensor.storage->size() : 0;
    inputs_.push_back(input);
    return tensor;
  }

  Reason fold(Node& norm, const Layer& layer) {
    Value& raw = *norm.self();
    if (!analysis_.effects(norm).isPure() || literalOf(norm, "training") == Literal(true))
      return Reason::Written;
    const auto isUsed = [](const auto& result) { return result->isUsed(); };
    const auto isOther = [&](const Use& use) {
      return use.user() != &norm && !folded_.contains(use.user());
    };
    if (std::ranges::any_of(raw.uses(), isOther) ||
        std::any_of(norm.results().begin() + 1, norm.results().end(), isUsed)) {
      return Reason::SharedArgument;
    }

    inputs_.clear();
    freed_ = 0;
    obstacle_ = Reason::None;
    const std::optional<Tensor> weight = constantOf(*layer.node, layer.weightName);
    const std::optional<Tensor> bias = constantOf(*layer.node, layer.biasName);
    const std::optional<Tensor> mean = constantOf(norm, "running_mean");
    const std::optional<Tensor> variance = constantOf(norm, "running_var");
    const std::optional<Tensor> gamma = constantOf(norm, "weight");
    const std::optional<Tensor> beta = constantOf(norm, "bias");
    const std::optional<Literal> epsilon =
        literalOf(norm, norm.argument("epsilon") != nullptr ? "epsilon" : "eps");
    if (obstacle_ != Reason::None) return obstacle_;
    if (!weight || !mean || !variance || !epsilon) return Reason::NotConstant;

    // The norm's channels are dimension 1, which for an unbatched or a 3-D input are not the
    // layer's.
    const TensorType& type = *raw.tensorType();
    const bool fits = analysis_.trustIn(raw) >= Trust::Rank &&
                      type.sizes.size() == weight->geometry.sizes.size() && type.sizes.size() > 1 &&
                      type.dtype == weight->dtype && weight->geometry.isDense() &&
                      (!bias || bias->geometry.sizes.size() <= 1);
    if (!fits) return Reason::Layout;
    const int64_t growth =
        weight->bytes() + (mean->geometry.numel() * itemSize(weight->dtype)) - freed_;
    // Asked before the work, since the layer is edited in place. The other results are unused.
    std::vector<Value*> results(norm.results().size());
    results.front() = &raw;
    if (const Reason reason = rewriter_.whyNotReplaceable(norm, results, growth);
        reason != Reason::None)
      return reason == Reason::Mismatch ? Reason::Layout : reason;

    const auto wide = [&](const std::optional<Tensor>& tensor, double absent) {
      return tensor ? backend_.cast({*tensor}, DType::Float64) : Datum{absent};
    };
    const Datum deviation =
        call("sqrt.default", {call("add.Tensor", {wide(variance, 1), Datum{*epsilon}})});
    const Datum scale = call("div.Tensor", {wide(gamma, 1), deviation});
    const Datum shift =
        call("mul.Tensor", {call("sub.Tensor", {wide(bias, 0), wide(mean, 0)}), scale});
    Value& newWeight = store(layer, "_bn_weight", scaled(layer, *weight, scale), *weight);
    Value& newBias = store(layer, "_bn_bias", call("add.Tensor", {shift, wide(beta, 0)}), *weight);
    results.front() = &withWeights(layer, newWeight, newBias);
    const Reason refusal = rewriter_.replace(
        norm, results, {"folded", "into " + layer.node->name(), sources(), growth});
    if (refusal == Reason::None) folded_.insert(&norm);
    return refusal;
  }

  Datum call(const std::string& op, const Backend::Arguments& arguments) {
    return backend_.apply("aten." + op, arguments);
  }

  /// In float64, and with the strides of `weight`, which decide those of the layer's result.
  Datum scaled(const Layer& layer, const Tensor& weight, const Datum& scale) {
    const Dims& sizes = weight.geometry.sizes;
    Dims shape(sizes.size(), 1);
    shape[0] = -1;
    Datum factors = scale;
    if (layer.isTransposed) {
      shape[0] = sizes[0];
      shape[1] = sizes[1];
      factors = call("view.default", {scale, Datum::of({layer.groups, 1, sizes[1]})});
      factors = call("expand.default",
                     {factors, Datum::of({layer.groups, sizes[0] / layer.groups, sizes[1]})});
    }
    const Datum result =
        call("empty_strided.default",
             {Datum::of(sizes), Datum::of(weight.geometry.strides), Datum{DType::Float64}});
    return call(
        "copy_.default",
        {result, call("mul.Tensor", {backend_.cast({weight}, DType::Float64),
                                     call("reshape.default", {factors, Datum::of(shape)})})});
  }

  Sources sources() {
    std::vector<Sources> each;
    for (const Value* input : inputs_) each.push_back(rewriter_.sourcesOf(*input));
    return unite(each);
  }

  Value& store(const Layer& layer, const std::string& suffix, const Datum& values,
               const Tensor& like) {
    Tensor tensor = backend_.cast(values, like.dtype).asTensor();
    tensor.device = like.device;
    tensor.storage = rewriter_.spill().keep(tensor.storage);
    return rewriter_.reach(
        layer.node->graph(),
        rewriter_.store(*inputs_.front()->spec, layer.node->name() + suffix, tensor, sources()));
  }

  Value& withWeights(const Layer& layer, Value& weight, Value& bias) {
    Node& node = *layer.node;
    if (layer.biasName.empty()) {
      const Node& withBias = rewriter_.create(
          node, {.op = "aten.addmm",
                 .arguments = {Argument::of(bias), node.arguments().front().argument,
                               Argument::of(weight)},
                 .fallback = {node.result()->type}});
      return *withBias.result();
    }
    rewriter_.setArgument(node, layer.weightName, Argument::of(weight));
    rewriter_.setArgument(node, layer.biasName, Argument::of(bias));
    return *node.result();
  }

  Rewriter& rewriter_;
  Analysis& analysis_;
  Backend& backend_;

  std::unordered_map<const Storage*, int> sharers_;
  std::unordered_set<const Node*> folded_;

  /// Of the fold in progress: the stored tensors that it reads, its weight first, and their bytes
  /// that nothing else reads.
  std::vector<const Value*> inputs_;
  int64_t freed_ = 0;
  Reason obstacle_ = Reason::None;
};

void run(Rewriter& rewriter, const Options& /*options*/) {
  rewriter.advise(Reason::SharedArgument, "");
  rewriter.advise(Reason::NoValues, "");
  BatchNormFolder folder(rewriter);
  rewriter.forEachCall([&](Node& node) { folder.visit(node); });
}

}  // namespace

Pass foldBatchNorm() {
  return {"fold-batch-norm",
          "Merge eval-mode batch norms into the layer before them (changes rounding)",
          "In eval mode a batch norm is a scale and a shift per channel, which the layer before it "
          "can do for free. This scales the weight and shifts the bias of a 1-D to 3-D, grouped, "
          "transposed or bias-free "
          "convolution, or of a linear layer, computing in float64. The new tensors are "
          "`{node}_bn_weight` and `{node}_bn_bias`. A norm stays if the layer's result has another "
          "user, or if its weights or statistics are not constant.",
          {},
          run,
          Exactness::Rounding};
}

}  // namespace pt2opt::passes
