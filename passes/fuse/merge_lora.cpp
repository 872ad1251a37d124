// Before and after:
//
//   t = aten.linear(x, W)                  =>  y = aten.linear(x, W + s * B @ A)
//   d = aten.linear(aten.linear(x, A), B)
//   y = aten.add(t, d, alpha=s)

#include "match/driver.h"
#include "passes/dialect.h"
#include "passes/fuse/layer_edit.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

/// Turns a weight from the layer's own orientation into [out, in], or back.
Datum asOutByIn(const Layer& layer, const Datum& weight, Backend& backend) {
  return layer.outputAxis() == 1 ? backend.apply("aten.t", {weight}) : weight;
}

/// The names in the match are those of the pattern `lora` in rules/layers.rules.
match::Outcome merge(const match::Match& match, match::Constants& constants, Rewriter& rewriter,
                     const Sharers& sharers) {
  const auto layerAt = [&](std::string_view name) {
    return editableLayer(*match[name].value(), rewriter).value();
  };
  const Layer base = layerAt("raw");
  const Layer down = layerAt("down");
  const Layer up = layerAt("up");
  if (down.bias() != nullptr || up.bias() != nullptr)
    return {Reason::Condition, "the adapter has a bias"};
  LayerEdit edit(rewriter, constants, sharers, base);
  const std::optional<Tensor> weight = edit.read(base.weight());
  const std::optional<Tensor> a = edit.read(down.weight());
  const std::optional<Tensor> b = edit.read(up.weight());
  if (!weight || !a || !b) return {edit.obstacle()};
  for (const Tensor* one : {&*weight, &*a, &*b}) {
    if (numberKind(one->dtype) != NumberKind::Real || one->geometry.sizes.size() != 2)
      return {Reason::Condition, "it takes matrices of floats"};
  }
  if (!weight->geometry.isDense()) return {Reason::Layout};
  Value& result = *match["t"].value();
  const int64_t growth = weight->bytes() - edit.freed();
  if (const Reason reason = whyNotAbsorbable(*match.root, result, base, growth, rewriter);
      reason != Reason::None)
    return {reason};

  Backend& backend = rewriter.backend();
  const Datum sum = backend.apply(
      "aten.addmm", {asOutByIn(base, edit.inFloat64(*weight), backend),
                     asOutByIn(up, edit.inFloat64(*b), backend),
                     asOutByIn(down, edit.inFloat64(*a), backend), 1.0, *match["scale"].literal()});
  const Tensor merged = edit.shapedLike(*weight, asOutByIn(base, sum, backend));
  if (!edit.isFaithful(merged, asOutByIn(base, sum, backend))) return {Reason::OutOfRange};
  edit.setWeights(&edit.store("_lora_weight", merged), nullptr);
  return {edit.absorb(*match.root, result, "merged", growth, {&down.call(), &up.call()})};
}

void runMergeLora(Rewriter& rewriter, const Options& /*options*/) {
  refuseEdge(rewriter.program());
  rewriter.report().advise(Reason::SharedArgument, "");
  rewriter.report().advise(Reason::NoValues, "");
  match::RuleSet rules(rewriter.backend());
  readLayerPatterns(rules);
  const Sharers sharers = countSharers(rewriter.program());
  const auto apply = [&](const match::Match& match, match::Constants& constants) {
    return merge(match, constants, rewriter, sharers);
  };
  match::rewriteUntilSettled(rewriter, *rules.pattern("lora"), {.apply = apply});
}

}  // namespace

Pass mergeLora() {
  return {
      "merge-lora",
      "Merge low-rank adapters into their linear layers",
      "Turns `linear(x, W) + s * linear(linear(x, A), B)` into one linear layer with the weight "
      "`W + s * B @ A`, which it computes in float64 and stores as `{node}_lora_weight`. It sees "
      "through eval-mode dropout, and through the casts that keep adapters in float32. An "
      "adapter stays if it has a bias, if a weight is quantized or not constant, or if a copy of "
      "a weight that is tied would pass the budget.",
      {},
      runMergeLora,
      Exactness::Rounding};
}

}  // namespace pt2opt::passes
