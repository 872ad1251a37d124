#include "match/layout.h"

#include <algorithm>
#include <numeric>

#include "analysis/operators.h"
#include "infer/derive.h"
#include "ir/ops/moves.h"
#include "ir/symbolic/algebra.h"

namespace pt2opt::match {
namespace {

bool makesRowMajor(const Node& call) {
  if (call.argument("memory_format") == nullptr) return atenName(call) == "contiguous";
  return atenName(call) != "to" && has(call, Trait::Copies, Trait::Converts) &&
         call.passed("memory_format").is(MemoryFormat::Contiguous);
}

}  // namespace

bool LayoutFit::hasSureStrides(const Value& value) const {
  const Analysis& analysis = rewriter_.analysis();
  return analysis.hasTrueStrides(value) || analysis.regularityOf(value) == Regularity::RowMajor;
}

/// Whether no user depends on the strides of `value`. Collects the views on the way in `views_`.
bool LayoutFit::takesAnyStrides(const Value& value, int depth) {
  constexpr int kMostDepth = 8;
  const Analysis& analysis = rewriter_.analysis();
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    Node* user = use.user();
    if (user == nullptr || analysis.whyUntouchable(*user) != Reason::None) return false;
    if (has(*user, Trait::IgnoresStrides) || readsOnlySizes(*user)) return true;
    if (user->result() == nullptr || user->self() != &value) return false;
    // `reshape` and `contiguous` copy for some strides and give a view for others. A write, the
    // caller or a look at the storage could tell the two apart.
    const AliasFacts& facts = analysis.facts(*user->result());
    const bool mayShow = facts.isWritten || facts.isReturned || facts.isStorageSeen;
    if (makesRowMajor(*user)) return !mayShow || !has(*user, Trait::MayCopy);
    if (mayShow || depth == kMostDepth || (!permutationOf(*user) && atenName(*user) != "reshape"))
      return false;
    views_.push_back(user);
    return takesAnyStrides(*user->result(), depth + 1);
  });
}

/// Whether the strides of `value` at run time may differ from the derived ones, where the users of
/// the old result could count on theirs.
bool LayoutFit::mayLayOutOtherwise(const Value& value, const Draft& draft) const {
  const auto isUnsureOperand = [&](const Value& operand) {
    return operand.tensorType() != nullptr && !hasSureStrides(operand) &&
           std::ranges::count(draft.calls(), operand.producer()) == 0;
  };
  bool isUnsure = isUnsureOperand(value);
  for (const Node* call : draft.calls()) {
    if (has(*call, Trait::OwnLayout)) return true;
    // A `reshape` that copies at the example's sizes may give a view where one of them is 1.
    isUnsure |= has(*call, Trait::Reshapes) && !hasSureStrides(*call->result());
    call->forEachOperand([&](const Value& operand) { isUnsure |= isUnsureOperand(operand); });
  }
  const auto fixesLayout = [](const Node* call) { return makesRowMajor(*call); };
  return isUnsure && (hasSureStrides(result_) || std::ranges::any_of(match_.calls, fixesLayout));
}

Value* LayoutFit::fit(Value& value, Draft& draft, bool mayCopy) {
  const TensorType* wanted = result_.tensorType();
  if (wanted == nullptr || takesAnyStrides(result_, 0)) return &value;
  views_.clear();
  const bool isAlike = rewriter_.analysis().deriver().agreeInStrides(*wanted, *value.tensorType());
  if (isAlike && (hasSureStrides(value) || !mayLayOutOtherwise(value, draft))) return &value;
  // A rule that removes calls is not there to put a copy in their place.
  if (!mayCopy || draft.calls().empty()) return nullptr;
  // All tensors of the Edge dialect are dense, and it lacks the views that copyIntoLayout() needs.
  if (rewriter_.program().origin.isEdge()) return isAlike ? &value : nullptr;
  return copyIntoLayout(value, draft, isAlike);
}

/// Permutes the dimensions into the order in which the old result had them in memory, makes a
/// row-major copy, and permutes them back.
Value* LayoutFit::copyIntoLayout(Value& value, Draft& draft, bool mayFitAlready) {
  TypeDeriver& deriver = rewriter_.analysis().deriver();
  const TensorType& wanted = *result_.tensorType();
  TensorType dense = wanted;
  dense.strides = rowMajorStrides(wanted.sizes);
  Dims order(wanted.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  const std::optional<Geometry> example = wanted.exampleGeometry();
  if (!deriver.agreeInStrides(wanted, dense) && example && !example->isBroadcast())
    std::ranges::copy(example->dimensionsByStride(), order.begin());
  Dims inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);

  const auto permuted = [&](Value& source, const Dims& dims) -> Value& {
    return std::ranges::is_sorted(dims)
               ? source
               : draft.add({"aten.permute", {Argument::of(source), Argument::of(dims)}});
  };
  // `contiguous` costs nothing where the layout is right after all, but Core ATen lacks it.
  const bool copiesOnlyIfNeeded = mayFitAlready && rewriter_.program().origin.isTraining();
  Value& copy = draft.add({copiesOnlyIfNeeded ? "aten.contiguous" : "aten.clone",
                           {Argument::of(permuted(value, order))},
                           {{"memory_format", {Literal(MemoryFormat::Contiguous)}}}});
  Value& fitted = permuted(copy, inverse);
  isDenser_ = !deriver.agreeInStrides(wanted, *fitted.tensorType());
  return &fitted;
}

void LayoutFit::renewTypes(Value& value) {
  if (isDenser_) rewriter_.retype(value, value.type());
  for (Node* view : views_) {
    TensorType& type = rewriter_.edits().tensorType(*view->result());
    const TensorType& source = *view->self()->tensorType();
    if (const std::optional<Dims> order = permutationOf(*view)) {
      for (size_t i = 0; i < order->size(); ++i) type.strides[i] = source.strides[(*order)[i]];
      type.offset = source.offset;
    } else if (const Derivation derivation = rewriter_.analysis().deriver().derive(*view);
               derivation.verdict == Verdict::Known) {
      type.strides = std::get<TensorType>(derivation.types.front()).strides;
      type.offset = std::get<TensorType>(derivation.types.front()).offset;
    }
  }
}

}  // namespace pt2opt::match
