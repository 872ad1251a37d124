#include "passes/edit/specialize/branches.h"

#include "edit/autocast.h"
#include "eval/compute.h"
#include "ir/ops/higher_order.h"

namespace pt2opt {
namespace {

/// Computes a condition that follows from constants.
class Decider {
 public:
  explicit Decider(Rewriter& rewriter) : rewriter_(rewriter) {
    forEachNode(rewriter.program().graph(), [&](const Node& node) {
      bool isConstant = mayCompute(node);
      node.forEachOperand([&](const Value& operand) { isConstant &= isKnown(operand); });
      if (!isConstant) return;
      std::vector<Sources> each;
      node.forEachOperand([&](const Value& operand) { each.push_back(sourcesOf(&operand)); });
      const Sources sources = unite(each);
      for (const auto& result : node.results()) {
        if (!analysis_.facts(*result).isWritten) computable_[*result] = sources;
      }
    });
    for (const auto& input : rewriter.program().graph().inputs()) {
      if (input->isStored()) data_[input.get()] = {rewriter.program().storedFor(*input).tensor};
    }
  }

  /// The stored tensors that a known value follows from; none for null.
  Sources sourcesOf(const Value* value) {
    if (value == nullptr) return nullptr;
    const Value& origin = analysis_.outermost(*value);
    return origin.isStored() ? rewriter_.sourcesOf(origin) : computable_.get(origin).value();
  }

  /// Nothing if the condition cannot be computed ahead of time.
  std::optional<bool> truthOf(const Argument& condition) {
    if (const auto* literal = condition.as<Literal>()) return toReal(*literal) != 0.0;
    if (condition.value() == nullptr || !isKnown(*condition.value())) return std::nullopt;
    try {
      Datum datum =
          compute(*condition.value(), data_, backend_, limits::kRunBytes,
                  [&](const Value& value) -> const Value& { return analysis_.outermost(value); });
      if (datum.tensor() != nullptr) datum = backend_.apply("aten.is_nonzero", {datum});
      return toReal(datum.asLiteral()) != 0.0;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      return std::nullopt;  // The call stays, and raises the error when the program runs.
    }
  }

 private:
  bool mayCompute(const Node& node) const {
    return !isUnderAutocast(node) && !node.hasSubgraphs() && analysis_.effects(node).isPure() &&
           analysis_.whyUntouchable(node) == Reason::None &&
           !has(node, Trait::LeavesUninitialized, Trait::DependsOnMachine);
  }

  bool isKnown(const Value& value) const {
    return analysis_.frozenInput(value) != nullptr || computable_.get(analysis_.outermost(value));
  }

  Rewriter& rewriter_;
  Analysis& analysis_ = rewriter_.analysis();
  Backend& backend_ = rewriter_.backend();
  /// The sources of each value that follows from constants.
  IdMap<Value, std::optional<Sources>> computable_;
  KnownData data_;
};

}  // namespace

bool takeDecidedBranches(Rewriter& rewriter) {
  std::vector<Node*> conds;
  forEachNode(rewriter.program().graph(), [&](Node& node) {
    const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
    if (call && call->kind == HigherOrderCall::Kind::Cond) conds.push_back(&node);
  });
  if (conds.empty()) return false;

  Decider decider(rewriter);
  std::vector<std::pair<Node*, bool>> decided;
  for (Node* cond : conds) {
    const std::optional<bool> isTrue = decider.truthOf(cond->arguments().front().argument);
    const Reason reason = rewriter.analysis().whyUntouchable(*cond);
    if (!isTrue) continue;
    if (reason != Reason::None) {
      rewriter.report().kept(*cond, reason);
      continue;
    }
    rewriter.edits().discard(*cond, "folded", decider.sourcesOf(cond->self()),
                             *isTrue ? "it is true" : "it is false");
    decided.emplace_back(cond, *isTrue);
  }
  rewriter.edits().inlineBranches(decided);
  return !decided.empty();
}

}  // namespace pt2opt
