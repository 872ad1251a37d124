// How the rewriter puts one value in the place of another, and when it declines to.

#include <algorithm>

#include "infer/derive.h"
#include "pass/rewriter.h"

namespace pt2opt {

Reason Rewriter::replace(Node& call, const std::vector<Value*>& values, Replacement replacement) {
  const Reason reason = whyNotReplaceable(call, values, replacement);
  if (reason != Reason::None) return reason;
  budget().charge(replacement.growth);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    Value& result = *call.results()[i];
    analysis().share(result, *values[i]);
    edits().forward(result, edits().reach(call.graph(), *values[i]));
  }
  edits().discard(call, replacement.action, std::move(replacement.sources),
                  std::move(replacement.detail));
  return Reason::None;
}

Reason Rewriter::replace(Node& call, const Node& other, Replacement replacement) {
  std::vector<Value*> values;
  for (const auto& result : other.results()) values.push_back(result.get());
  return replace(call, values, std::move(replacement));
}

Reason Rewriter::replace(Value& input, Value& other, Replacement replacement) {
  for (const Reason reason : {analysis().whyNotFrozen(input), analysis().whyNotFrozen(other),
                              analysis().whyNotShareable(input, other)}) {
    if (reason != Reason::None) return reason;
  }
  session_.builtIn.push_back(sourcesOf(input));
  changed_ = true;
  session_.merged.push_back(sourcesOf(input));
  edits().assume(other);
  analysis().share(input, other);
  report().changed(input, replacement.action, std::move(replacement.detail));
  edits().forward(input, other);
  return Reason::None;
}

Reason Rewriter::whyNotReplaceable(const Node& call, const std::vector<Value*>& values,
                                   const Replacement& replacement) {
  // A pass may replace a call on a tensor subclass, since it vouches for what the call means.
  if (const Reason reason = analysis().whyUntouchable(call);
      reason != Reason::None && reason != Reason::Opaque)
    return reason;
  Reason reason = Reason::None;
  const auto ask = [&](const Node& one) {
    if (reason == Reason::None) reason = analysis().effects(one).whyNeeded();
  };
  ask(call);
  if (reason == Reason::Written && replacement.ownsMemory) reason = Reason::None;
  for (const Graph* body : call.subgraphs()) forEachNode(*body, ask);
  if (values.size() != call.results().size()) return Reason::Mismatch;
  for (size_t i = 0; i < values.size() && reason == Reason::None; ++i) {
    const Value& result = *call.results()[i];
    reason = values[i] != nullptr ? whyNotReplaceable(result, *values[i], replacement)
             : result.isUsed()    ? Reason::Mismatch
                                  : Reason::None;
  }
  return reason == Reason::None && !budget().affords(replacement.growth) ? Reason::Growth : reason;
}

Reason Rewriter::whyNotReplaceable(const Value& result, const Value& value,
                                   const Replacement& replacement) {
  Analysis& known = analysis();
  if (!Edits::canForward(result, value)) return Reason::Returned;
  if (!known.deriver().agree(result.type(), value.type())) return Reason::Mismatch;
  if (result.tensorType() == nullptr) return Reason::None;
  if (!replacement.mayChangeStrides &&
      !known.deriver().agreeInStrides(*result.tensorType(), *value.tensorType()))
    return Reason::Layout;
  if (replacement.ownsMemory || known.aliasSetOf(result) == known.aliasSetOf(value))
    return Reason::None;

  // A view that becomes a copy no longer shows its base's writes, nor its base to the caller.
  const auto isView = [&](const Value& one) {
    return known.effects(*one.producer()).aliasOf(one) != nullptr;
  };
  if (isView(result) && known.facts(result).isReturned) return Reason::Returned;
  // If both are new tensors and nothing else holds `value`, it is safe to write or to return.
  const auto isLeaving = [&](const Use& use) {
    return use.user() == result.producer() ||
           (use.user() != nullptr && pending_.discarded.contains(use.user()->id()));
  };
  const bool isPrivate = value.producer() != nullptr && !value.producer()->hasSubgraphs() &&
                         !isView(value) && std::ranges::all_of(value.uses(), isLeaving);
  return isPrivate && !isView(result) ? Reason::None : known.whyNotShareable(result, value);
}

}  // namespace pt2opt
