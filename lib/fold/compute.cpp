#include "fold/compute.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/operators.h"
#include "fold/symbols.h"
#include "ir/tensor/relayout.h"
#include "target/lowering.h"

namespace pt2opt {
namespace {

using Index = Timeline::Index;

Datum withoutElements(Datum datum) {
  if (Tensor* tensor = datum.tensor()) tensor->storage = nullptr;
  return datum;
}

/// Runs the needed steps in order, and lets go of each value after its last use.
class Computer {
 public:
  Computer(Rewriter& rewriter, Evaluator& evaluator, const Timeline& timeline, FoldPlan& plan,
           Refusals& refusals, Computed& computed)
      : rewriter_(rewriter),
        analysis_(rewriter.analysis()),
        evaluator_(evaluator),
        timeline_(timeline),
        plan_(plan),
        refusals_(refusals),
        computed_(computed),
        isNeeded_(timeline.steps().size()) {
    for (const auto& [fqn, stored] : rewriter.program().state)
      programStorages_.insert(stored.tensor.storage.get());
  }

  std::optional<SymbolValues> run() {
    markNeeded();
    auto store = plan_.stores.begin();
    for (Index index = 0; index < timeline_.steps().size(); ++index) {
      const Timeline::Step& step = timeline_.steps()[index];
      if (isNeeded_[index]) compute(step);
      for (const auto& result : step.node->results()) {
        const std::optional<Datum>& datum = computed_.shapes.get(*result);
        symbols_.note(index, *result, datum ? &*datum : nullptr);
      }
      for (; store != plan_.stores.end() && store->after == index; ++store) {
        if (!computed_.stores.contains(keyOf(*store))) capture(*store);
      }
      if (isNeeded_[index]) release(step, index);
    }
    if (hasRefused_) return std::nullopt;
    for (const Node* definer : symbols_.neededDefiners(analysis_))
      refuse(*definer, Reason::Symbol, "");
    return hasRefused_ ? std::nullopt : std::optional(symbols_.values());
  }

 private:
  /// All that the stored form of a value depends on. Steps are named by their calls, since another
  /// timeline may number them differently.
  std::vector<size_t> keyOf(const FoldPlan::Store& store) const {
    const auto idOf = [&](Index step) { return timeline_.steps()[step].node->id(); };
    std::vector<size_t> key = {store.value->id(), idOf(store.after), store.isCloned,
                               store.needsOwnStorage, store.becomesContiguous};
    for (const FoldPlan::Reader& reader : store.readers) key.push_back(idOf(reader.step));
    return key;
  }

  /// Finds the steps to run: those that lead to a store that no earlier round has computed, and the
  /// checks that the plan drops.
  void markNeeded() {
    std::unordered_set<Analysis::AliasSet> neededGroups;
    const auto need = [&](const Value& value, Index until) {
      if (timeline_.producerOf(value) == Timeline::kNever) return;
      isNeeded_[timeline_.producerOf(value)] = true;
      lastUse_[value] = std::max(lastUse_[value], until);
      if (!timeline_.writersOf(value).empty()) neededGroups.insert(analysis_.aliasSetOf(value));
    };
    for (FoldPlan::Store& store : plan_.stores) {
      const auto earlier = computed_.stores.find(keyOf(store));
      if (earlier != computed_.stores.end()) {
        store.datum = earlier->second;
      } else {
        need(*store.value, store.after);
      }
    }
    for (Index index = timeline_.steps().size(); index-- > 0;) {
      const Timeline::Step& step = timeline_.steps()[index];
      if (!step.isKnown()) continue;
      const Effects& effects = analysis_.effects(*step.node);
      const auto isWanted = [&](const Value* written) {
        return neededGroups.contains(analysis_.aliasSetOf(*written));
      };
      const bool mayCheck =
          (effects.isCheck || step.node->hasSubgraphs()) && !computed_.hasRun.get(*step.node);
      if ((mayCheck && !plan_.stays(index)) || std::ranges::any_of(effects.writes, isWanted))
        isNeeded_[index] = true;
      for (const Timeline::Read& read : step.reads) {
        if (isNeeded_[index] && !read.isShapeOnly) need(*read.origin, index);
      }
    }
  }

  void compute(const Timeline::Step& step) {
    // An operand is lacking if a step before this one was refused in this round.
    const auto isLacking = [&](const Timeline::Read& read) {
      return (!read.isShapeOnly && !read.origin->isStored() && !values_.get(*read.origin)) ||
             missesWrite_.contains(analysis_.aliasSetOf(*read.origin));
    };
    if (std::ranges::none_of(step.reads, isLacking) && evaluate(step)) return;
    for (const Value* written : analysis_.effects(*step.node).writes)
      missesWrite_.insert(analysis_.aliasSetOf(*written));
  }

  bool evaluate(const Timeline::Step& step) {
    const Node& call = *step.node;
    const auto lookup = [&](const Value& value) -> Datum {
      const Value& origin = timeline_.originOf(value);
      if (step.hasShapeOnlySelf() && &value == call.self())
        return {origin.tensorType()->blank().value()};
      return origin.isStored() ? Datum{rewriter_.program().storedFor(origin).tensor}
                               : values_.get(origin).value();
    };
    Evaluator::Request request{call, lookup, {}, step.autocast};
    for (const Timeline::Read& read : step.reads) {
      if (!read.isShapeOnly) request.reads.push_back(read.origin);
    }
    Evaluator::Outcome outcome = evaluator_.evaluate(request);
    if (outcome.refusal != Reason::None) {
      refuse(call, outcome.refusal, std::move(outcome.detail));
      return false;
    }
    computed_.hasRun[call] = true;
    for (size_t i = 0; i < outcome.results.size(); ++i) {
      const Value& result = *call.results()[i];
      bool hasSymbols = false;
      forEachExpr(result.type(), [&](const SymExpr&) { hasSymbols = true; });
      if (hasSymbols) computed_.shapes[result] = withoutElements(outcome.results[i]);
      values_[result] = std::move(outcome.results[i]);
    }
    return true;
  }

  /// Fills in the store's datum from its value as that is now, before any later write.
  void capture(FoldPlan::Store& store) {
    const Value& value = *store.value;
    if (!values_.get(value) || missesWrite_.contains(analysis_.aliasSetOf(value))) return;
    store.datum = values_.get(value).value();
    if (lastUse_.get(value) == store.after) dying_.push_back(&value);
    Tensor* tensor = store.datum.tensor();
    const Reason reason =
        tensor != nullptr && tensor->hasValues() ? prepareForFile(store, *tensor) : Reason::None;
    if (reason != Reason::None) return refuse(value, reason);
    computed_.stores[keyOf(store)] = store.datum;
  }

  /// Turns `tensor` into what the file will hold, or says why its readers could tell.
  Reason prepareForFile(FoldPlan::Store& store, Tensor& tensor) {
    const Value& value = *store.value;
    const Geometry original = tensor.geometry;
    if (original.isBroadcast()) return Reason::Broadcast;
    if ((tensor.isConjugate || tensor.isNegated) && showsLazyFlags(store)) return Reason::Lazy;
    tensor = rewriter_.backend().resolved(tensor);
    const bool isSeen = analysis_.facts(value).isStorageSeen;
    const bool isWhole = tensor.geometry.offset == 0 && tensor.bytes() == tensor.storage->size();
    const bool keepsLayout = tensor.geometry.strides == original.strides || original.isDense();
    if (!keepsLayout || misleadsViews(store, original) ||
        (store.isCloned && (!original.isDense() || (isSeen && !isWhole))))
      return Reason::Layout;

    if (store.becomesContiguous) tensor = asContiguous(tensor);
    store.isPermutedBack = hasLayoutThatSpreads(store, tensor);
    if (store.isPermutedBack && !gainsDespitePermute(store)) return Reason::Lowering;
    if (losesOffset(tensor)) {
      if (readersSeeOffset(store, tensor, isSeen)) return Reason::Lowering;
      const int64_t first = tensor.geometry.offset * itemSize(tensor.dtype);
      const bool isOurs = !programStorages_.contains(tensor.storage.get());
      tensor = tensor.movedTo(sliceOf(tensor.storage, first, tensor.bytes()), first);
      if (!isOurs) programStorages_.insert(tensor.storage.get());
    }
    if (store.needsOwnStorage || store.becomesContiguous || !isWhole ||
        store.after != timeline_.producerOf(value)) {
      giveLastingStorage(store, tensor, isSeen);
      return Reason::None;
    }
    // Values with one representative are equal, so they share the bytes of the first that is
    // stored.
    std::optional<Tensor>& shared = computed_.byRepresentative[timeline_.representativeOf(value)];
    if (!shared || shared->geometry != tensor.geometry) {
      giveLastingStorage(store, tensor, isSeen);
      shared = tensor;
    }
    tensor = *shared;
    return Reason::None;
  }

  /// Whether ExecuTorch would carry the tensor's layout into the calls that read it, as it did not
  /// that of its source. It runs a view as a row-major copy, so a view ends that.
  bool hasLayoutThatSpreads(const FoldPlan::Store& store, const Tensor& tensor) const {
    const Value* source = timeline_.provenanceOf(*store.value).firstStored;
    const auto isNew = [&](bool (*holds)(const Geometry&)) {
      return holds(tensor.geometry) &&
             (source == nullptr || !holds(rewriter_.program().storedFor(*source).tensor.geometry));
    };
    const auto inherits = [&](const FoldPlan::Reader& reader) {
      const Node& call = *timeline_.steps()[reader.step].node;
      return !analysis_.effects(call).isView() && !isDequantize(call) && inheritsDimOrder(call);
    };
    return isNew(staysChannelsLast) ||
           (isNew(hasOtherDimOrder) &&
            (store.isCloned || std::ranges::any_of(store.readers, inherits)));
  }

  /// To fold a view would only trade it for another. And no call may come between a quantized
  /// weight and its `dequantize`.
  bool gainsDespitePermute(const FoldPlan::Store& store) const {
    const Node& producer = *store.value->producer();
    return !store.isCloned && !analysis_.effects(producer).isView() && !isQuantize(producer);
  }

  /// Whether a reader could tell that the tensor has moved to the start of a storage of its own.
  /// Matrix products and sums choose their kernels by alignment, and round accordingly.
  bool readersSeeOffset(const FoldPlan::Store& store, const Tensor& tensor, bool isSeen) const {
    const bool isAligned =
        tensor.geometry.offset * itemSize(tensor.dtype) % static_cast<int64_t>(kAlignment) == 0;
    return std::ranges::any_of(store.readers, [&](const FoldPlan::Reader& reader) {
      const Node& call = *timeline_.steps()[reader.step].node;
      const Effects& effects = analysis_.effects(call);
      const bool passesItOn = !effects.aliases.empty() || call.hasSubgraphs();
      if (isSeen && (passesItOn || has(call, Trait::SeesStorage))) return true;
      const bool readsEachAlone = effects.isPointwise || atenName(call) == "embedding" ||
                                  call.passed("bias").value() == store.value;
      return !isAligned && (passesItOn || !readsEachAlone);
    });
  }

  /// Whether a reader could tell a lazily conjugated or negated tensor from the plain one that a
  /// file would hold. A pointwise call resolves those flags first anyway, but a matrix product
  /// hands them to BLAS, and a view or a caller gets them as they are.
  bool showsLazyFlags(const FoldPlan::Store& store) const {
    const auto cannotTell = [&](const FoldPlan::Reader& reader) {
      const Effects& effects = analysis_.effects(*timeline_.steps()[reader.step].node);
      return effects.isPointwise && effects.aliases.empty();
    };
    return store.isCloned || !std::ranges::all_of(store.readers, cannotTell);
  }

  /// Whether storing the value would make the analysis trust wrong strides. If export recorded
  /// other strides for the value than the `real` ones, those of its views are wrong too. The
  /// analysis distrusts them as long as it can see the call that made the value, but it would trust
  /// the views of a stored tensor.
  bool misleadsViews(const FoldPlan::Store& store, const Geometry& real) const {
    const std::optional<Geometry> recorded = store.value->tensorType()->geometry();
    if (!recorded || addressAlike(*recorded, real)) return false;
    const auto isView = [&](const Node* user) {
      return user != nullptr && !analysis_.effects(*user).aliases.empty();
    };
    if (store.isCloned) {
      return std::ranges::any_of(store.value->uses(), [&](const Use& use) {
        return isView(use.user()) && analysis_.effects(*use.user()).writes.empty();
      });
    }
    return std::ranges::any_of(store.readers, [&](const FoldPlan::Reader& reader) {
      return isView(timeline_.steps()[reader.step].node);
    });
  }

  /// Gives the tensor a storage that nothing writes to any more, and that is not held in memory.
  void giveLastingStorage(const FoldPlan::Store& store, Tensor& tensor, bool isSeen) {
    const bool isOurs = !programStorages_.contains(tensor.storage.get());
    if (isOurs && !store.becomesContiguous) tensor.requiresGrad = false;
    const std::vector<Index>& writers = timeline_.writersOf(*store.value);
    const bool isWrittenLater = !writers.empty() && writers.back() > store.after;
    const bool isSmallPart = isOurs && tensor.footprint(isSeen) < tensor.storage->size() / 4;
    if (isWrittenLater || store.needsOwnStorage || isSmallPart ||
        tensor.storage->size() % itemSize(tensor.dtype) != 0) {
      tensor = tensor.isolated(isSeen);
    } else if (!isOurs) {
      return;
    }
    if (!tensor.storage->isInMemory()) return;
    StoragePtr& kept = spilled_[tensor.storage];
    if (!kept) kept = rewriter_.spill().keep(tensor.storage);
    tensor.storage = kept;
  }

  void release(const Timeline::Step& step, Index index) {
    for (const Timeline::Read& read : step.reads) dying_.push_back(read.origin);
    for (const auto& result : step.node->results()) dying_.push_back(result.get());
    for (const Value* value : std::exchange(dying_, {})) {
      if (lastUse_.get(*value) <= index) values_[*value].reset();
    }
  }

  void refuse(const Node& node, Reason reason, std::string detail) {
    refusals_.toCompute[node] = {reason, std::move(detail)};
    ++refusals_.refusedCalls;
    hasRefused_ = true;
  }

  void refuse(const Value& value, Reason reason) {
    refusals_.toStore[value] = reason;
    hasRefused_ = true;
  }

  Rewriter& rewriter_;
  const Analysis& analysis_;
  Evaluator& evaluator_;
  const Timeline& timeline_;
  FoldPlan& plan_;
  Refusals& refusals_;
  Computed& computed_;
  bool hasRefused_ = false;

  std::vector<bool> isNeeded_;
  IdMap<Value, Index> lastUse_;
  IdMap<Value, std::optional<Datum>> values_;

  std::vector<const Value*> dying_;
  /// The alias sets whose contents are wrong, since a step that writes to them did not run.
  std::unordered_set<Analysis::AliasSet> missesWrite_;
  std::unordered_set<const Storage*> programStorages_;
  std::map<std::weak_ptr<const Storage>, StoragePtr, std::owner_less<>> spilled_;
  FoldedSymbols symbols_{timeline_, plan_};
};

}  // namespace

std::optional<SymbolValues> computeStores(Rewriter& rewriter, Evaluator& evaluator,
                                          const Timeline& timeline, FoldPlan& plan,
                                          Refusals& refusals, Computed& computed) {
  return Computer(rewriter, evaluator, timeline, plan, refusals, computed).run();
}

}  // namespace pt2opt
