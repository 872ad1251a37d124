// Before and after:
//
//   a = aten.cos(x)     =>  a = aten.cos(x)
//   b = aten.cos(x)         y = aten.add(a, a)
//   y = aten.add(a, b)

#include <algorithm>
#include <unordered_map>

#include "analysis/operators.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "target/linear_claims.h"

namespace pt2opt::passes {
namespace {

/// Replaces each call by an earlier one with the same key. Where that fails, the later call becomes
/// the one that the calls after it are merged with.
class Merger {
 public:
  explicit Merger(Rewriter& rewriter) : rewriter_(rewriter), analysis_(rewriter.analysis()) {}

  void visit(Node& node) {
    if (!isMergeable(node)) return;
    Node*& first = firstByKey_.try_emplace(keyOf(node), &node).first->second;
    if (first == &node) return;
    if (!canMerge(node, *first) ||
        rewriter_.replace(node, *first, {"merged", "with " + first->name()}) != Reason::None)
      first = &node;
  }

 private:
  bool isMergeable(const Node& node) const {
    const Effects& effects = analysis_.effects(node);
    if ((!effects.isPure() && !effects.isCheck) || effects.isRandom || node.hasSubgraphs() ||
        node.quantization() || isInLinearLayer_.get(node)) {
      return false;
    }
    if (isQuantize(node) || isDequantize(node) || has(node, Trait::ChoosesQParams)) return false;
    // A view is the same view whatever is written to its base.
    bool isStable = true;
    node.forEachOperand([&](const Value& operand) {
      const AliasFacts& facts = analysis_.facts(operand);
      isStable &= effects.isView() ? !facts.isReshaped : !facts.isWritten;
    });
    return isStable;
  }

  std::string keyOf(const Node& node) const {
    std::string key = callKey(node, [](const Value& operand) { return operand.id(); });
    key.append(bytesOf(node.graph().exit().id()));
    // No value may cross the edge of a module whose call signature is preserved.
    if (analysis_.hasPinnedValues()) key.append(node.metadata().get("nn_module_stack"));
    return key;
  }

  bool canMerge(const Node& node, const Node& first) const {
    const bool isView = analysis_.effects(node).isView();
    return std::ranges::equal(
        node.results(), first.results(), [&](const auto& result, const auto& earlier) {
          // Two `item()` calls have symbols of their own, which later shapes mention.
          return toString(result->type()) == toString(earlier->type()) &&
                 (isView || analysis_.whyNotShareable(*result, *earlier) == Reason::None);
        });
  }

  Rewriter& rewriter_;
  Analysis& analysis_;
  std::unordered_map<std::string, Node*> firstByKey_;
  IdMap<Node, bool> isInLinearLayer_ = callsOfLayersToKeepWhole(rewriter_.program(), analysis_);
};

void runCse(Rewriter& rewriter, const Options& /*options*/) {
  Merger merger(rewriter);
  rewriter.forEachCall([&](Node& node) { merger.visit(node); });
}

}  // namespace

Pass cse() {
  return {
      "cse",
      "Merge equal calls",
      "Each layer of a model derives the same mask, or unsqueezes the same table. This keeps the "
      "first of several pure calls or checks with the same operator and arguments, unless a result "
      "is written or both are returned. It leaves quantization operators, of which partitioners "
      "need one per user, and the calls of a decomposed linear layer whose transpose has to stay.",
      {},
      runCse};
}

}  // namespace pt2opt::passes
