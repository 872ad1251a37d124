#include "fold/plan.h"

#include <algorithm>

#include "analysis/operators.h"

namespace pt2opt {
namespace {

bool isBroadcast(const TensorType& type) {
  if (std::ranges::any_of(type.sizes, [](const SymInt& size) { return size.is(0); })) return false;
  for (size_t dim = 0; dim < type.strides.size() && dim < type.sizes.size(); ++dim) {
    if (type.strides[dim].is(0) && !type.sizes[dim].is(1)) return true;
  }
  return false;
}

}  // namespace

FoldPlan::FoldPlan(const Timeline& timeline, const Analysis& analysis, const FoldPolicy& policy,
                   const Refusals& refusals)
    : timeline_(timeline),
      analysis_(analysis),
      policy_(policy),
      refusals_(refusals),
      stays_(timeline.steps().size()),
      reasons_(timeline.steps().size()) {
  for (Index step = 0; step < timeline.steps().size(); ++step) {
    if (!timeline.steps()[step].isKnown()) keep(step, Reason::None);
  }
  propagate();
  while (keepPlainBases()) propagate();
  collectStores();
}

void FoldPlan::propagate() {
  while (!stepsToVisit_.empty() || !valuesToProvide_.empty()) {
    for (const Index step : std::exchange(stepsToVisit_, {})) visitKept(step);
    for (Value* value : std::exchange(valuesToProvide_, {})) provide(*value);
  }
}

void FoldPlan::keep(Index step, Reason reason) {
  if (stays_[step]) return;
  stays_[step] = true;
  reasons_[step] = reason;
  stepsToVisit_.push_back(step);
}

void FoldPlan::visitKept(Index index) {
  const Timeline::Step& step = timeline_.steps()[index];
  const Node& node = *step.node;
  const Effects& effects = analysis_.effects(node);
  const bool isControlFlow = node.hasSubgraphs();
  for (const Timeline::Read& read : step.reads) {
    Value& value = *read.origin;
    const Index producer = timeline_.producerOf(value);
    const bool isNumber = value.tensorType() == nullptr;
    if (isNumber && producer != Timeline::kNever &&
        (isControlFlow || (isExit(node) && node.graph().owner() != nullptr))) {
      keep(producer, Reason::ControlFlow);
    }
    demand(value);
    if (isNumber) continue;
    const bool isWritten = !timeline_.writersOf(value).empty();
    if (isWritten && !effects.isView()) noteReader(value, index);
    if (isExit(node)) markEscaping(value, Reason::Returned);
    // A snapshot would not show later writes through an alias that this step makes.
    if (isWritten && (isControlFlow || !effects.aliases.empty()))
      markEscaping(value, Reason::Written);
  }
  for (const Value* written : effects.writes)
    markEscaping(*written, effects.isUnknown ? Reason::UnknownOperator : Reason::Written);
}

void FoldPlan::demand(Value& value) {
  if (std::exchange(isDemanded_[value], true) || timeline_.producerOf(value) == Timeline::kNever)
    return;
  aliasSetOf(value).demanded.push_back(&value);
  valuesToProvide_.push_back(&value);
}

void FoldPlan::provide(Value& value) {
  const Index producer = timeline_.producerOf(value);
  const Reason escapesBecause = aliasSetOf(value).escapesBecause;
  const bool escapes = escapesBecause != Reason::None;
  if (escapes && !isBase(value)) {
    const Effects& effects = analysis_.effects(*value.producer());
    if (effects.writes.empty()) {
      keep(producer, escapesBecause);
    } else {
      demand(timeline_.originOf(*effects.aliasOf(value)->operand));
    }
    return;
  }
  const Reason reason = whyNotStorable(value, escapes);
  if (reason == Reason::None) return;
  if (!escapes && !timeline_.writersOf(value).empty()) {
    markEscaping(value, reason);
    return;
  }
  keep(producer, reason);
  noteReader(value, producer);
}

void FoldPlan::noteReader(const Value& value, Index step) {
  SetPlan& set = aliasSetOf(value);
  set.firstReader = std::min(set.firstReader, step);
  if (set.escapesBecause == Reason::None) return;
  const std::vector<Index>& writers = timeline_.writersOf(value);
  for (; set.writersKept < writers.size(); ++set.writersKept) {
    const Index writer = writers[writers.size() - 1 - set.writersKept];
    if (writer < set.firstReader) break;
    keep(writer, set.escapesBecause);
  }
}

void FoldPlan::markEscaping(const Value& value, Reason reason) {
  SetPlan& set = aliasSetOf(value);
  if (set.escapesBecause != Reason::None) return;
  set.escapesBecause = reason;
  valuesToProvide_.insert(valuesToProvide_.end(), set.demanded.begin(), set.demanded.end());
  for (const Index writer : timeline_.writersOf(value)) {
    if (!isForwardable(writer)) keep(writer, reason);
  }
  noteReader(value, set.firstReader);
}

/// Keeps the escaping bases that folding would not improve, and returns whether there were any.
/// Such a base would become a clone of a stored tensor. If no write is folded into it, that gains
/// nothing where it is such a clone already, or a constructor that this pass does not store. Which
/// writes fold is known only after propagate().
bool FoldPlan::keepPlainBases() {
  for (auto& [id, set] : sets_) {
    if (set.escapesBecause == Reason::None) continue;
    for (const Value* value : set.demanded) {
      const Index producer = timeline_.producerOf(*value);
      if (!isBase(*value) || stays_[producer] || lastChange(*value, set.firstReader) != producer)
        continue;
      const Node& node = *value->producer();
      const std::vector<Timeline::Read>& reads = timeline_.steps()[producer].reads;
      if (atenName(node) == "clone" && !node.quantization() && reads.size() == 1 &&
          reads.front().origin->isStored()) {
        keep(producer, set.escapesBecause);
      } else if (isUninitialized(node)) {
        keep(producer, Reason::Uninitialized);
      } else if (isConstructor(node) && !policy_.storesConstructors) {
        keep(producer, Reason::Constructor);
      }
    }
  }
  return !stepsToVisit_.empty();
}

bool FoldPlan::isBase(const Value& value) const {
  return analysis_.effects(*value.producer()).aliasOf(value) == nullptr;
}

/// Whether the writer's results are just its operands again, so that it can be dropped.
bool FoldPlan::isForwardable(Index writer) const {
  const Effects& effects = analysis_.effects(*timeline_.steps()[writer].node);
  return !effects.reshapes && std::ranges::all_of(effects.aliases, [](const Effects::Alias& alias) {
    const TensorType* result = alias.result->tensorType();
    const TensorType* operand = alias.operand->tensorType();
    return result != nullptr && operand != nullptr && result->isLaidOutLike(*operand);
  });
}

Reason FoldPlan::whyNotStorable(const Value& value, bool isCloned) const {
  if (const Reason refused = refusals_.toStore.get(value); refused != Reason::None) return refused;
  const TensorType* type = value.tensorType();
  if (type == nullptr) return Reason::None;
  if (isBroadcast(*type)) return Reason::Broadcast;
  if (isInexact(type->dtype) && !isQuantize(*value.producer()) &&
      timeline_.provenanceOf(value).isDequantized) {
    return Reason::Dequantize;
  }
  // Neither a clone nor a saved meta tensor keeps the gaps between its elements.
  if (const std::optional<Geometry> geometry = type->geometry();
      geometry && !geometry->isDense() && (isCloned || type->device.isMeta())) {
    return Reason::Layout;
  }
  if (!timeline_.writersOf(value).empty()) return Reason::None;
  if (isUninitialized(*value.producer())) return Reason::Uninitialized;
  return isConstructor(*value.producer()) && !policy_.storesConstructors ? Reason::Constructor
                                                                         : Reason::None;
}

FoldPlan::Index FoldPlan::lastChange(const Value& value, Index reader) const {
  const std::vector<Index>& writers = timeline_.writersOf(value);
  const auto next = std::ranges::lower_bound(writers, reader);
  return std::max(timeline_.producerOf(value), next == writers.begin() ? 0 : *std::prev(next));
}

void FoldPlan::collectStores() {
  std::map<std::pair<Index, uint32_t>, Store> byStep;
  const auto storeFor = [&](Value& value, Index reader) -> Store* {
    const Index producer = timeline_.producerOf(value);
    const Index after = lastChange(value, reader);
    if (after == producer && stays_[producer]) return nullptr;
    return &byStep.try_emplace({after, value.id()}, Store{&value, after}).first->second;
  };
  for (Index index = 0; index < timeline_.steps().size(); ++index) {
    if (!stays_[index]) continue;
    const Timeline::Step& step = timeline_.steps()[index];
    for (const Timeline::Read& read : step.reads) {
      if (timeline_.producerOf(*read.origin) == Timeline::kNever ||
          aliasSetOf(*read.origin).escapesBecause != Reason::None) {
        continue;
      }
      if (Store* store = storeFor(*read.origin, index))
        store->readers.push_back({index, read.slot});
    }
  }
  for (auto& [id, set] : sets_) {
    for (Value* value : set.demanded) {
      if (set.escapesBecause == Reason::None || !isBase(*value)) continue;
      if (Store* store = storeFor(*value, set.firstReader)) store->isCloned = true;
    }
  }

  const auto entersControlFlow = [&](const Reader& reader) {
    return timeline_.steps()[reader.step].isInControlFlow;
  };
  const auto cannotTell = [&](const Reader& reader) {
    return has(*timeline_.steps()[reader.step].node, Trait::IgnoresStrides);
  };
  for (auto& [key, store] : byStep) {
    const TensorType* type = store.value->tensorType();
    const std::optional<Geometry> geometry = type != nullptr ? type->geometry() : std::nullopt;
    store.needsOwnStorage = std::ranges::any_of(store.readers, entersControlFlow);
    store.becomesContiguous =
        policy_.prefersContiguous && !store.isCloned && geometry && !geometry->isContiguous() &&
        !refusals_.toRelayOut.get(*store.value) && std::ranges::all_of(store.readers, cannotTell);
    stores.push_back(std::move(store));
  }
}

std::vector<std::pair<Value*, Value*>> FoldPlan::forwardings() const {
  std::vector<std::pair<Value*, Value*>> pairs;
  for (const auto& [id, set] : sets_) {
    for (Value* value : set.demanded) {
      if (set.escapesBecause == Reason::None || isBase(*value) ||
          stays_[timeline_.producerOf(*value)]) {
        continue;
      }
      pairs.emplace_back(value, analysis_.effects(*value->producer()).aliasOf(*value)->operand);
    }
  }
  // Last first, so that uses travel all the way up a chain of writes.
  std::ranges::sort(pairs, std::greater(),
                    [&](const auto& pair) { return timeline_.producerOf(*pair.first); });
  return pairs;
}

}  // namespace pt2opt
