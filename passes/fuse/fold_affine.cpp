// Before and after:
//
//   a = aten.linear(x, w, b)  =>  y = aten.linear(x, s * w, s * b)
//   y = aten.mul(a, s)

#include <functional>

#include "match/driver.h"
#include "passes/fuse/layer_edit.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

using match::Match;

/// `x * scale + shift`, with one float64 per output channel. A part that changes nothing is absent.
struct Affine {
  std::optional<Datum> scale;
  std::optional<Datum> shift;
};

Affine affineOf(std::string_view step, const Datum& operand, Backend& backend) {
  if (step == "multiply") return {operand};
  if (step == "divide") return {backend.apply("aten.reciprocal", {operand})};
  if (step == "add") return {.shift = operand};
  if (step == "subtract") return {.shift = backend.apply("aten.neg", {operand})};
  return {backend.apply("aten.full_like", {operand, -1.0}), operand};
}

class AffineFolder {
 public:
  explicit AffineFolder(Rewriter& rewriter) : rewriter_(rewriter) {}

  /// Whether the operand `c` has one number per channel, and does not depend on the inputs. The
  /// names are those of the pattern `affine` in rules/layers.rules.
  bool isCandidate(const Match& match, match::Constants& constants) const {
    const std::optional<Layer> layer = editableLayer(*match["raw"].value(), rewriter_);
    if (!layer || layer->weight()->rank() < 2) return false;
    const Value* operand = match["c"].tensor();
    if (operand == nullptr) return match["c"].number().has_value();
    const std::vector<SymInt>& sizes = operand->tensorType()->sizes;
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      if (!sizes[dim].is(1) && sizes.size() - 1 - dim != layer->dimensionsAfterChannels())
        return false;
    }
    return constants.whyNotConstant(*operand) != Reason::NotConstant;
  }

  match::Outcome fold(const Match& match, match::Constants& constants) {
    const Layer layer = editableLayer(*match["raw"].value(), rewriter_).value();
    const std::string& step = std::get<std::string>(*match["step"].literal());
    const bool scales = step != "add" && step != "subtract";
    const bool needsBias = layer.bias() != nullptr || (step != "multiply" && step != "divide");
    const TensorType& type = *match["raw"].value()->tensorType();
    const TensorType& weightType = *layer.weight()->tensorType();
    if (numberKind(type.dtype) != NumberKind::Real || type.dtype != weightType.dtype)
      return {Reason::Condition, "it takes floats of one dtype"};
    if (needsBias && !layer.takesBias() && type.sizes.size() != 2)
      return {Reason::Condition, "this matmul has no place for a bias"};

    LayerEdit edit(rewriter_, constants, sharers_, layer);
    const std::optional<Tensor> weight = scales ? edit.read(layer.weight()) : std::nullopt;
    const std::optional<Tensor> bias = edit.read(layer.bias());
    const std::optional<Tensor> operand = edit.read(match["c"].value());
    if (edit.obstacle() != Reason::None) return {edit.obstacle()};
    const SymInt& channels = type.sizes[type.sizes.size() - 1 - layer.dimensionsAfterChannels()];
    if (channels.expr || (weight && !weight->geometry.isDense()) ||
        (bias && bias->geometry.sizes.size() > 1))
      return {Reason::Layout};
    const int64_t growth = (weight ? weight->bytes() : 0) +
                           (needsBias ? channels.value * itemSize(type.dtype) : 0) - edit.freed();
    Value* result = match["t"].value();
    if (const Reason reason = whyNotAbsorbable(*match.root, *result, layer, growth, rewriter_);
        reason != Reason::None)
      return {reason};

    const double number = match["c"].number().value_or(0);
    const Datum flat = backend_.apply(
        "aten.reshape",
        {edit.inFloat64(operand.value_or(Tensor::fromBytes(DType::Float64, {}, bytesOf(number)))),
         Dims{-1}});
    const Affine affine =
        affineOf(step, backend_.apply("aten.expand", {flat, Dims{channels.value}}), backend_);
    std::optional<Tensor> newWeight;
    std::optional<Tensor> newBias;
    if (weight) {
      const Datum values = edit.scaled(*weight, affine.scale.value());
      if (!edit.isFaithful(newWeight.emplace(edit.shapedLike(*weight, values)), values))
        return {Reason::OutOfRange};
    }
    if (needsBias) {
      const Datum values = applied(affine, bias, edit);
      if (!edit.isFaithful(newBias.emplace(edit.asBias(type.dtype, values)), values))
        return {Reason::OutOfRange};
    }

    Value& raw = edit.setWeights(newWeight ? &edit.store("_affine_weight", *newWeight) : nullptr,
                                 newBias ? &edit.store("_affine_bias", *newBias) : nullptr);
    return {edit.absorb(*match.root, result == layer.call().result() ? raw : *result, "folded",
                        growth)};
  }

 private:
  /// The new bias: `affine` applied to the old one, or to zeros.
  Datum applied(const Affine& affine, const std::optional<Tensor>& bias,
                const LayerEdit& edit) const {
    if (!bias) return affine.shift.value();
    const Datum scaled = backend_.apply("aten.mul.Tensor",
                                        {edit.inFloat64(*bias), affine.scale.value_or(Datum{1.0})});
    return backend_.apply("aten.add.Tensor", {scaled, affine.shift.value_or(Datum{0.0})});
  }

  Rewriter& rewriter_;
  Backend& backend_ = rewriter_.backend();
  Sharers sharers_ = countSharers(rewriter_.program());
};

void runFoldAffine(Rewriter& rewriter, const Options& /*options*/) {
  rewriter.report().advise(Reason::SharedArgument, "");
  rewriter.report().advise(Reason::NoValues, "");
  match::RuleSet rules(rewriter.backend());
  readLayerPatterns(rules);
  AffineFolder folder(rewriter);
  match::rewriteUntilSettled(rewriter, *rules.pattern("affine"),
                             {.apply = std::bind_front(&AffineFolder::fold, &folder),
                              .isCandidate = std::bind_front(&AffineFolder::isCandidate, &folder)});
}

}  // namespace

Pass foldAffine() {
  return {
      "fold-affine",
      "Merge a constant mul, div, add or sub into the layer before it",
      "Frozen batch norms and layer scales multiply and shift each output channel of a "
      "convolution or a linear layer by constants. This moves that into the layer's weight and "
      "bias, computing in float64. The new tensors are `{node}_affine_weight` and "
      "`{node}_affine_bias`. A call stays if the layer's result has another user, if the weights "
      "are not constant, or if a weight would leave the range of its dtype.",
      {},
      runFoldAffine,
      Exactness::Rounding};
}

}  // namespace pt2opt::passes
