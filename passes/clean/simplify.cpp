// Before and after:
//
//   d = aten.dropout(x, 0.1, False)  =>  y = aten.view(x, [24])
//   v = aten.view(d, [6, 4])
//   y = aten.view(v, [24])

#include "passes/clean/simplify.h"

#include <algorithm>

#include "analysis/checks.h"
#include "analysis/strides.h"
#include "analysis/views.h"
#include "ir/ops/layer.h"
#include "ir/ops/moves.h"
#include "pass/builder.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "target/linear_claims.h"

namespace pt2opt::passes {
namespace {

/// The tensor that a call with one result works on.
Value* subjectOf(const Node& node) {
  if (node.result() == nullptr || node.result()->tensorType() == nullptr || node.quantization() ||
      node.arguments().empty()) {
    return nullptr;
  }
  const std::vector<Value*> values = valuesIn(node.arguments().front().argument);
  return values.size() == 1 && values[0]->tensorType() != nullptr ? values[0] : nullptr;
}

/// The sizes of `type` as arguments for `view`, with -1 for a symbolic one. Nothing if there are
/// several symbolic sizes, or a size of 0.
std::optional<Dims> viewSizes(const TensorType& type) {
  Dims sizes;
  for (const SymInt& size : type.sizes) sizes.push_back(size.expr ? -1 : size.value);
  return std::ranges::count(sizes, -1) <= 1 && std::ranges::count(sizes, 0) == 0
             ? std::optional(sizes)
             : std::nullopt;
}

class Simplifier {
 public:
  Simplifier(Rewriter& rewriter, IdMap<Node, bool> callsToLeave)
      : rewriter_(rewriter),
        analysis_(rewriter.analysis()),
        isInLinearLayer_(std::move(callsToLeave)) {}

  /// Removes a type check that is sure to hold. Checks on user inputs stay, since the types of all
  /// other values follow from those.
  void dropTypeCheck(const Node& node) {
    if (!has(node, Trait::ChecksType) || node.self() == nullptr) return;
    const Value* checked = &analysis_.outermost(*node.self());
    const bool isInput = checked->producer() == nullptr && !checked->isStored();
    if (!isInput && !anchors_.get(node) && passesTypeCheck(node, analysis_))
      rewriter_.edits().discard(node, "removed", nullptr, "it always holds");
  }

  void visit(Node& node) {
    Value* subject = subjectOf(node);
    if (subject == nullptr || isInLinearLayer_.get(node) || analysis_.facts(*subject).isReshaped ||
        analysis_.facts(*node.result()).isReshaped) {
      return;
    }
    if (removeIfNoOp(node, *subject) || !node.result()->isUsed()) return;
    mergeWithProducer(node, *subject);
    if (node.result()->isUsed() && isViewBesideProduct(node)) inferSize(node);
  }

 private:
  bool removeIfNoOp(Node& node, Value& subject) {
    const NoOp kind = noOpKindOf(node, subject, analysis_);
    return kind != NoOp::No && bypass(node, subject, kind == NoOp::Copy);
  }

  /// Makes the users of the call's result read `source`, if they cannot tell. Returns whether it
  /// did.
  bool bypass(Node& node, Value& source, bool isCopy) {
    const Value& result = *node.result();
    const TensorType& type = *source.tensorType();
    if (!type.isLaidOutLike(*result.tensorType())) return false;
    // A copy is aligned and has no `requires_grad`, and kernels are picked by both.
    if (isCopy && (!type.offset.is(0) || analysis_.facts(source).requiresGrad ||
                   analysis_.facts(source).isLazy ||
                   analysis_.whyNotShareable(result, source) != Reason::None)) {
      return false;
    }
    return rewriter_.replace(node, {&source}, {"removed", "it does nothing"}) == Reason::None;
  }

  /// For `node(producer(base))`, where both permute or both reshape: makes one call of the two, or
  /// none if the second undoes the first. `middle` is the value between them.
  void mergeWithProducer(Node& node, Value& middle) {
    const Node* producer = middle.producer();
    Value* base = producer != nullptr ? subjectOf(*producer) : nullptr;
    if (base == nullptr || isInLinearLayer_.get(*producer) ||
        analysis_.whyUntouchable(*producer) != Reason::None)
      return;
    const bool isCopy = has(node, Trait::ViewCopy);
    if (isCopy != has(*producer, Trait::ViewCopy) ||
        (isCopy && (analysis_.facts(*base).isWritten || analysis_.facts(middle).isWritten))) {
      return;
    }
    const std::optional<Dims> outer = permutationOf(node);
    const std::optional<Dims> inner = permutationOf(*producer);
    const Value& result = *node.result();
    const auto bypassToBase = [&] {
      return (isCopy ? isSureCopy : areSureToMatch)(result, *base, analysis_) &&
             bypass(node, *base, isCopy);
    };
    if (outer && inner) {
      if (analysis_.trustIn(*base) < Trust::Rank) return;
      Dims order = *outer;
      for (int64_t& dim : order) dim = (*inner)[dim];
      const bool isUndone = std::ranges::is_sorted(order);
      if (!isUndone || !(isCopy ? bypassToBase() : bypass(node, *base, false)))
        replaceByOne(node, "permute", *base, order);
    } else if (isReshaping(*producer, analysis_) &&
               (isReshaping(node, analysis_) || atenName(node) == "reshape")) {
      if (!bypassToBase() && (isCopy || viewsAlike(*base, result))) reshapeFrom(node, *base);
    }
  }

  /// Replaces the one dynamic size of a view by -1. XNNPACK takes such a view, but none with a size
  /// that is computed.
  void inferSize(Node& node) {
    const Argument* size = node.argument("size");
    const std::optional<Dims> sizes = viewSizes(*node.result()->tensorType());
    const auto hasSureSizes = [&](const Value* value) {
      return analysis_.trustIn(*value) >= Trust::Sizes && value->tensorType()->exampleGeometry();
    };
    // Dropping the use of the size could leave a value that only a preserved signature still reads.
    if (size == nullptr || size->integers() || !sizes || analysis_.hasPinnedValues() ||
        !hasSureSizes(node.self()) || !hasSureSizes(node.result())) {
      return;
    }
    rewriter_.edits().setArgument(node, "size", Argument::of(*sizes));
    rewriter_.report().changed(node, "simplified", "its dynamic size is inferred");
  }

  /// Whether one view of `base` has the strides that `result` has by way of several. Only those of
  /// dimensions of size 1 can differ.
  bool viewsAlike(const Value& base, const Value& result) const {
    const bool hasTrueSizes = analysis_.trustIn(result) >= Trust::Sizes;
    const TensorType* sizes = hasTrueSizes ? result.tensorType() : nullptr;
    if (hasTrueSizes && !mayHaveUnitSize(*sizes)) return true;
    return std::min(analysis_.regularityOf(result), regularityOfView(base, sizes, analysis_)) >=
           Regularity::Regular;
  }

  void reshapeFrom(Node& node, Value& base) {
    if (has(node, Trait::TakesSizes)) {
      rewriter_.edits().setArgument(node, "self", Argument::of(base));
      rewriter_.report().changed(node, "merged", "with the view before it");
    } else if (const std::optional<Dims> sizes = viewSizes(*node.result()->tensorType());
               sizes && analysis_.trustIn(*node.result()) >= Trust::Sizes) {
      replaceByOne(node, "view", base, *sizes);
    }
  }

  /// Replaces `node` by the view `name` of `base`. Changing to another operator is worth it only if
  /// the call in between then goes.
  void replaceByOne(Node& node, const std::string& name, Value& base, const Dims& numbers) {
    if (!node.self()->hasOneUse() && !atenName(node).starts_with(name)) return;
    const Node& merged =
        Builder(rewriter_, node)
            .withFallback(node.result()->type())
            .create("aten." + name + (has(node, Trait::ViewCopy) ? "_copy" : ""), {base, numbers});
    rewriter_.replace(node, merged, {"merged", "with the view before it, as " + merged.name()});
  }

  Rewriter& rewriter_;
  Analysis& analysis_;
  IdMap<Node, bool> anchors_ = anchoringChecks(rewriter_.program(), analysis_);
  IdMap<Node, bool> isInLinearLayer_;
};

void simplifyAllBut(IdMap<Node, bool> callsToLeave, Rewriter& rewriter) {
  Simplifier simplifier(rewriter, std::move(callsToLeave));
  // Checks go first: once a cast is removed, a check on its result would become one on the user
  // input behind it, and stay.
  rewriter.forEachCall([&](const Node& node) { simplifier.dropTypeCheck(node); });
  rewriter.forEachCall([&](Node& node) { simplifier.visit(node); });
}

void runSimplify(Rewriter& rewriter, const Options& /*options*/) {
  simplifyAllBut(callsOfLayersToKeepWhole(rewriter.program(), rewriter.analysis()), rewriter);
}

}  // namespace

void simplifyAroundLinearLayers(Rewriter& rewriter) {
  IdMap<Node, bool> isInLayer;
  for (const LinearClaim& layer : findLinearClaims(rewriter.program().graph())) {
    for (const Node* call : layer.calls) isInLayer[*call] = true;
  }
  simplifyAllBut(std::move(isInLayer), rewriter);
}

Pass simplify() {
  return {
      "simplify",
      "Remove calls that do nothing, and merge chains of views",
      "Removes eval-mode dropout, casts to the same dtype, views to the same shape, `alias`, "
      "`detach`, copies that nobody can tell from their source, integer `+ 0` and `* 1`, and "
      "metadata assertions on anything but a user input. Merges chains of `view`, `squeeze` "
      "and `unsqueeze`, and chains of permutes. A view beside a matrix product gets -1 for its one "
      "dynamic size, which back ends take more readily. It leaves whatever would change "
      "`requires_grad` or a stride, even that of a dimension of size 1, and whatever is idle only "
      "at the example's sizes. It does no algebra on floats.",
      {},
      runSimplify};
}

}  // namespace pt2opt::passes
