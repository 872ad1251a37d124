#include "analysis/views.h"

#include <algorithm>

#include "analysis/strides.h"
#include "ir/ops/moves.h"

namespace pt2opt {
namespace {

bool isTensor(const Value* value) { return value != nullptr && value->tensorType() != nullptr; }

/// Whether the tensor is sure to have no gaps between its elements if its record shows none.
bool isAsDenseAsRecorded(const Value& value, const Analysis& analysis) {
  const Node* producer = value.producer();
  const bool isNew = producer != nullptr && !producer->hasSubgraphs() &&
                     analysis.effects(*producer).aliases.empty();
  return analysis.hasTrueStrides(value) || analysis.regularityOf(value) == Regularity::RowMajor ||
         (isNew && analysis.trustIn(value) >= Trust::Sizes);
}

bool preservesFormat(const Node& node) {
  return node.passed("memory_format").isNone() ||
         node.passed("memory_format").is(MemoryFormat::Preserve);
}

bool isIntegerIdentity(const Node& node, const Value& subject) {
  const std::string_view name = atenName(node);
  const int64_t* number = node.passed("other").as<int64_t>();
  if (number == nullptr || numberKind(subject.tensorType()->dtype) != NumberKind::Integer)
    return false;
  return ((name == "add" || name == "sub") && *number == 0) || (name == "mul" && *number == 1);
}

}  // namespace

bool isReshaping(const Node& node, const Analysis& analysis) {
  // `view` has an overload that changes the dtype instead.
  if (has(node, Trait::Regroups)) return node.argument("dtype") == nullptr;
  return has(node, Trait::Reshapes) && analysis.effects(node).isView();
}

bool takesAllOf(const Node& node, const Analysis& analysis) {
  if (const std::optional<Dims> order = permutationOf(node))
    return std::ranges::is_sorted(*order) && analysis.trustIn(*node.self()) >= Trust::Rank;
  const bool hasUnitStep = node.argument("step") == nullptr || node.passed("step").is(int64_t{1});
  return has(node, Trait::MayTakeAll) && hasUnitStep && isTensor(node.self()) &&
         isTensor(node.result()) && analysis.trustIn(*node.self()) >= Trust::Sizes &&
         node.self()->tensorType()->sizes == node.result()->tensorType()->sizes;
}

bool areSureToMatch(const Value& a, const Value& b, const Analysis& analysis) {
  return std::min(analysis.trustIn(a), analysis.trustIn(b)) >= Trust::Sizes &&
         (!mayHaveUnitSize(*a.tensorType()) ||
          std::min(analysis.regularityOf(a), analysis.regularityOf(b)) >= Regularity::Regular);
}

NoOp noOpKindOf(const Node& node, const Value& subject, const Analysis& analysis) {
  const std::string_view name = viewName(node);
  const Effects& effects = analysis.effects(node);
  if (effects.isRandom) return NoOp::No;
  if (name == "detach" || name == "detach_") {
    const AliasFacts& facts = analysis.facts(subject);
    // If the program is called with gradients on, a missing `detach` shows: autograd rejects some
    // writes to a tracked tensor, keeps the history of a returned one, and needs derivatives.
    const bool wouldShow = analysis.mayBeTracked(subject) &&
                           (analysis.hasWrites() || facts.isReturned || analysis.lacksDerivative());
    if (facts.requiresGrad || wouldShow) return NoOp::No;
    if (name == "detach_") return NoOp::Alias;
  }
  if (has(node, Trait::DropoutInPlace) ||
      (has(node, Trait::Dropout, Trait::Converts) && effects.isView()))
    return NoOp::Alias;

  const Value& result = *node.result();
  const bool hasTrueSizes = analysis.trustIn(result) >= Trust::Sizes;
  const bool isIdentity = has(node, Trait::Identity) ||
                          (takesAllOf(node, analysis) && (hasTrueSizes || permutationOf(node)));
  // Unlike an identity, a view to the same sizes gives new strides to the dimensions of size 1.
  const bool reshapes = isReshaping(node, analysis) || has(node, Trait::Reshapes);
  if (!has(node, Trait::ViewCopy) && (isIdentity || reshapes))
    return isIdentity || areSureToMatch(result, subject, analysis) ? NoOp::Alias : NoOp::No;

  // A copy that preserves the memory format has the real strides of its source, if that is dense.
  const bool isPlainCopy = has(node, Trait::Copies);
  if (isPlainCopy && preservesFormat(node)) {
    const bool isSure =
        analysis.trustIn(subject) >= Trust::DType && isAsDenseAsRecorded(subject, analysis);
    return isSure ? NoOp::Copy : NoOp::No;
  }
  const bool isCopy = isPlainCopy || isIdentity || reshapes || isIntegerIdentity(node, subject) ||
                      name == "cat" || has(node, Trait::CopiesInDimOrder);
  return isCopy && isSureCopy(result, subject, analysis) ? NoOp::Copy : NoOp::No;
}

bool isSureCopy(const Value& copy, const Value& source, const Analysis& analysis) {
  return analysis.hasTrueStrides(copy) && analysis.hasTrueStrides(source) &&
         areSureToMatch(copy, source, analysis);
}

bool hasExactRecord(const Value& value, const Analysis& analysis) {
  const std::optional<Geometry> recorded = value.tensorType()->geometry();
  return recorded && analysis.hasTrueStrides(value) &&
         std::min(regularityOf(*recorded), analysis.regularityOf(value)) >= Regularity::Regular;
}

}  // namespace pt2opt
