// Before and after:
//
//   a = aten.conv2d(x, w, b)                 =>  y = aten.conv2d(x, s * w, s * (b - mean) + c)
//   y = aten.batch_norm(a, g, c, mean, var)      where s = g / sqrt(var + eps)

#include "passes/fuse/fold_batch_norm.h"

#include <algorithm>

#include "passes/fuse/layer_edit.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

class BatchNormFolder {
 public:
  explicit BatchNormFolder(Rewriter& rewriter) : rewriter_(rewriter) {}

  void visit(Node& norm, MayFold mayFold) {
    if (!has(norm, Trait::BatchNorm) || norm.self() == nullptr || norm.results().empty() ||
        norm.quantization()) {
      return;
    }
    const std::optional<Layer> layer = editableLayer(*norm.self(), rewriter_);
    const Reason reason = layer && mayFold(*layer, norm) ? fold(norm, *layer) : Reason::None;
    if (reason != Reason::None) rewriter_.report().kept(norm, reason);
  }

 private:
  Reason fold(Node& norm, const Layer& layer) {
    Value& raw = *norm.self();
    if (!analysis_.effects(norm).isPure() || norm.passed("training").is(true))
      return Reason::Written;
    const auto isUsed = [](const auto& result) { return result->isUsed(); };
    const auto isOther = [&](const Use& use) { return use.user() != &norm; };
    if (std::ranges::any_of(raw.uses(), isOther) ||
        std::any_of(norm.results().begin() + 1, norm.results().end(), isUsed)) {
      return Reason::SharedArgument;
    }

    LayerEdit edit(rewriter_, constants_, sharers_, layer);
    const auto ofNorm = [&](std::string_view name) { return edit.read(norm.passed(name).value()); };
    const std::optional<Tensor> weight = edit.read(layer.weight());
    const std::optional<Tensor> bias = edit.read(layer.bias());
    const std::optional<Tensor> mean = ofNorm("running_mean");
    const std::optional<Tensor> variance = ofNorm("running_var");
    const std::optional<Tensor> gamma = ofNorm("weight");
    const std::optional<Tensor> beta = ofNorm("bias");
    const Literal* epsilon =
        backend_.schema(norm.op())
            ->passed(norm, norm.argument("epsilon") != nullptr ? "epsilon" : "eps")
            .literal();
    if (edit.obstacle() != Reason::None) return edit.obstacle();
    if (!weight || !mean || !variance || epsilon == nullptr) return Reason::NotConstant;

    // The norm's channels are dimension 1, which for an unbatched or a 3-D input are not the
    // layer's.
    const TensorType& type = *raw.tensorType();
    const size_t rank = type.sizes.size();
    const bool fits =
        analysis_.trustIn(raw) >= Trust::Rank && rank == weight->geometry.sizes.size() &&
        (layer.kind() == Layer::Kind::Convolution || rank == 2) && type.dtype == weight->dtype &&
        weight->geometry.isDense() && (!bias || bias->geometry.sizes.size() <= 1);
    if (!fits) return Reason::Layout;
    const int64_t growth =
        weight->bytes() + (mean->geometry.numel() * itemSize(weight->dtype)) - edit.freed();
    // Asked before the work, since the layer is edited in place. The other results are unused.
    std::vector<Value*> results(norm.results().size());
    results.front() = &raw;
    if (const Reason reason = rewriter_.whyNotReplaceable(norm, results, {.growth = growth});
        reason != Reason::None)
      return reason == Reason::Mismatch ? Reason::Layout : reason;

    const auto orElse = [&](const std::optional<Tensor>& tensor, double absent) {
      return tensor ? edit.inFloat64(*tensor) : Datum{absent};
    };
    const Datum deviation = backend_.apply(
        "aten.sqrt", {backend_.apply("aten.add.Tensor", {orElse(variance, 1), *epsilon})});
    const Datum scale = backend_.apply("aten.div.Tensor", {orElse(gamma, 1), deviation});
    const Datum centred = backend_.apply("aten.sub.Tensor", {orElse(bias, 0), orElse(mean, 0)});
    const Datum shift = backend_.apply(
        "aten.add.Tensor", {backend_.apply("aten.mul.Tensor", {centred, scale}), orElse(beta, 0)});
    const Datum scaled = edit.scaled(*weight, scale);
    const Tensor foldedWeight = edit.shapedLike(*weight, scaled);
    const Tensor foldedBias = edit.asBias(weight->dtype, shift);
    if (!edit.isFaithful(foldedWeight, scaled) || !edit.isFaithful(foldedBias, shift))
      return Reason::OutOfRange;
    Value& newWeight = edit.store("_bn_weight", foldedWeight);
    Value& newBias = edit.store("_bn_bias", foldedBias);
    return edit.absorb(norm, edit.setWeights(&newWeight, &newBias), "folded", growth);
  }

  Rewriter& rewriter_;
  Backend& backend_ = rewriter_.backend();
  Analysis& analysis_ = rewriter_.analysis();
  match::Constants constants_{rewriter_.program(), analysis_, backend_};
  Sharers sharers_ = countSharers(rewriter_.program());
};

}  // namespace

void foldBatchNorms(Rewriter& rewriter, MayFold mayFold) {
  rewriter.report().advise(Reason::SharedArgument, "");
  rewriter.report().advise(Reason::NoValues, "");
  BatchNormFolder folder(rewriter);
  rewriter.forEachCall([&](Node& node) { folder.visit(node, mayFold); });
}

Pass foldBatchNorm() {
  return {"fold-batch-norm",
          "Merge eval-mode batch norms into the layer before them",
          "In eval mode a batch norm is a scale and a shift per channel, which the layer before it "
          "can do for free. This scales the weight and shifts the bias of a 1-D to 3-D, grouped, "
          "transposed or bias-free convolution, or of a linear layer, computing in float64. The "
          "new tensors are `{node}_bn_weight` and `{node}_bn_bias`. A norm stays if the layer's "
          "result has another user, if its weights or statistics are not constant, or if the "
          "layer's dtype cannot hold the new numbers.",
          {},
          [](Rewriter& rewriter, const Options& /*options*/) {
            foldBatchNorms(rewriter, [](const Layer&, const Node&) { return true; });
          },
          Exactness::Rounding};
}

}  // namespace pt2opt::passes
