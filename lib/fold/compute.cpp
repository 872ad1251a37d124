#include "fold/compute.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "eval/default_dtype.h"
#include "eval/interpreter.h"
#include "fold/symbols.h"
#include "ir/relayout.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

using Index = Timeline::Index;

bool agrees(const Datum& datum, const Value& value) {
  const TensorType* type = value.tensorType();
  if (type == nullptr) {
    const auto* scalar = std::get_if<ScalarType>(&value.type);
    const Literal* literal = datum.literal();
    if (scalar == nullptr || literal == nullptr) return false;
    return scalar->kind == ScalarType::Kind::Int     ? isInteger(*literal)
           : scalar->kind == ScalarType::Kind::Float ? std::holds_alternative<double>(*literal)
                                                     : std::holds_alternative<bool>(*literal);
  }
  const Tensor* tensor = datum.tensor();
  const auto fits = [](const SymInt& recorded, int64_t size) {
    return recorded.expr || recorded.is(size);
  };
  return tensor != nullptr && tensor->layout == Layout::Strided &&
         (tensor->dtype == type->dtype || value.producer()->quantization) &&
         std::ranges::equal(type->sizes, tensor->geometry.sizes, fits);
}

class Computer {
 public:
  Computer(Rewriter& rewriter, const FoldPolicy& policy, const Timeline& timeline, FoldPlan& plan,
           Refusals& refusals)
      : rewriter_(rewriter),
        analysis_(rewriter.analysis()),
        policy_(policy),
        timeline_(timeline),
        plan_(plan),
        refusals_(refusals),
        interpreter_(rewriter.backend(), {}, limits::kFoldLoopIterations),
        isNeeded_(timeline.steps().size()) {
    for (const auto& [fqn, stored] : rewriter.program().state) {
      if (!stored.tensor.hasValues()) continue;
      programStorages_.insert(stored.tensor.storage.get());
      mostBytes_ =
          std::max<uint64_t>(mostBytes_, limits::kFoldRatio * stored.tensor.storage->size());
    }
  }

  std::optional<SymbolValues> run() {
    markNeeded();
    auto store = plan_.stores.begin();
    for (Index index = 0; index < timeline_.steps().size(); ++index) {
      const Timeline::Step& step = timeline_.steps()[index];
      if (isNeeded_[index]) compute(step);
      for (const auto& result : step.node->results()) {
        const std::optional<Datum>& datum = values_.get(*result);
        symbols_.note(index, *result, datum ? &*datum : nullptr);
      }
      for (; store != plan_.stores.end() && store->after == index; ++store) capture(*store);
      if (isNeeded_[index]) release(step, index);
    }
    if (hasRefused_) return std::nullopt;
    for (const Node* definer : symbols_.neededDefiners(analysis_))
      refuse(*definer, Reason::Symbol, "");
    return hasRefused_ ? std::nullopt : std::optional(symbols_.values());
  }

 private:
  void markNeeded() {
    std::unordered_set<Analysis::Group> neededGroups;
    const auto need = [&](const Value& value, Index until) {
      if (timeline_.producerOf(value) == Timeline::kNever) return;
      isNeeded_[timeline_.producerOf(value)] = true;
      lastUse_[value] = std::max(lastUse_[value], until);
      if (!timeline_.writersOf(value).empty()) neededGroups.insert(analysis_.groupOf(value));
    };
    for (const FoldPlan::Store& store : plan_.stores) need(*store.value, store.after);
    for (Index index = timeline_.steps().size(); index-- > 0;) {
      const Timeline::Step& step = timeline_.steps()[index];
      if (!step.isKnown()) continue;
      const Effects& effects = analysis_.effects(*step.node);
      const auto isWanted = [&](const Value* written) {
        return neededGroups.contains(analysis_.groupOf(*written));
      };
      const bool mayCheck = effects.isCheck || step.node->hasSubgraphs();
      if ((mayCheck && !plan_.stays(index)) || std::ranges::any_of(effects.writes, isWanted))
        isNeeded_[index] = true;
      for (const Timeline::Read& read : step.reads) {
        if (isNeeded_[index] && !read.needsOnlyType && !policy_.isMeta) need(*read.origin, index);
      }
    }
  }

  void compute(const Timeline::Step& step) {
    const Node& node = *step.node;
    if (policy_.isMeta && !node.results().empty()) {
      for (const auto& result : node.results()) {
        Tensor tensor = result->tensorType()->blank().value();
        tensor.storage = nullptr;
        tensor.geometry.offset = 0;
        values_[*result] = {std::move(tensor)};
      }
      return;
    }
    const auto isMissing = [&](const Timeline::Read& read) {
      return !read.needsOnlyType && !read.origin->isStored() && !values_.get(*read.origin);
    };
    const auto isSpoiled = [&](const Timeline::Read& read) {
      return spoiled_.contains(analysis_.groupOf(*read.origin));
    };
    try {
      if (std::ranges::none_of(step.reads, isMissing) &&
          std::ranges::none_of(step.reads, isSpoiled) && evaluate(step)) {
        return;
      }
    } catch (const TooLarge& error) {
      refuse(node, Reason::TooLarge, error.what());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      // A damaged file is an error, not a reason to leave a call alone.
      for (const Timeline::Read& read : step.reads) {
        if (!read.needsOnlyType && read.origin->tensorType() != nullptr)
          operand(*read.origin).asTensor().storage->check();
      }
      refuse(node, Reason::Failed, error.what());
    }
    for (const Value* written : analysis_.effects(node).writes)
      spoiled_.insert(analysis_.groupOf(*written));
  }

  Datum operand(const Value& origin) const {
    return origin.isStored() ? Datum{rewriter_.program().storedFor(origin).tensor}
                             : values_.get(origin).value();
  }

  bool evaluate(const Timeline::Step& step) {
    const Node& node = *step.node;
    const Effects& effects = analysis_.effects(node);
    const bool hasTemplate = !step.reads.empty() && step.reads.front().needsOnlyType;
    const auto lookup = [&](const Value& value) {
      const Value& origin = timeline_.originOf(value);
      return hasTemplate && &value == node.self() ? Datum{origin.tensorType()->blank().value()}
                                                  : operand(origin);
    };
    checkSizes(step);
    for (const Value* written : effects.writes) {
      if (programStorages_.contains(lookup(*written).asTensor().storage.get()))
        throw inputError("it would write to a stored tensor");
    }
    if (dependsOnDefaultDType(node, lookup)) {
      refuse(node, Reason::DefaultDType, "");
      return false;
    }
    std::vector<Datum> results =
        interpreter_.evaluate(node, lookup, {step.autocast, mostBytes_, true});
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& result = *node.results()[i];
      // Kernels may leave out what only their backward needs, as embedding_bag does.
      const bool isSpare = i > 0 && !result.isUsed() && !result.isPinned();
      if (isSpare || effects.isCheck || agrees(results[i], result)) continue;
      refuse(node, Reason::Mismatch,
             fmt::format("{} for {}", toString(results[i]), toString(result.type)));
      return false;
    }
    for (size_t i = 0; i < results.size(); ++i) values_[*node.results()[i]] = std::move(results[i]);
    return true;
  }

  bool dependsOnDefaultDType(const Node& node, Interpreter::Lookup lookup) {
    if (shownDefaultDType(node).value_or(DType::Float32) != DType::Float32) return true;
    if (!comparesInDefaultDType(node)) return false;
    if (!analysis_.effects(node).writes.empty()) return true;
    const auto under = [&](DType dtype) {
      const CallOptions options{.mostBytes = mostBytes_, .defaultDType = dtype};
      return interpreter_.evaluate(node, lookup, options).at(0).asTensor();
    };
    const Tensor usual = under(DType::Float32);
    return std::ranges::any_of(std::array{DType::Float64, DType::Float16, DType::BFloat16},
                               [&](DType other) { return !haveSameElements(usual, under(other)); });
  }

  /// Refuses from the recorded sizes what would take too much memory, or too long on a broadcast.
  void checkSizes(const Timeline::Step& step) const {
    const Effects& effects = analysis_.effects(*step.node);
    if (effects.isView()) return;
    const auto check = [&](const Tensor& tensor) {
      if (std::cmp_less_equal(tensor.bytes(), mostBytes_)) return;
      throw TooLarge(fmt::format("{} is {}, and the limit is {}", toString(tensor),
                                 formatSize(tensor.bytes()),
                                 formatSize(static_cast<int64_t>(mostBytes_))));
    };
    for (const Timeline::Read& read : step.reads) {
      if (!read.needsOnlyType && read.origin->tensorType() != nullptr)
        check(operand(*read.origin).asTensor());
    }
    for (const auto& result : step.node->results()) {
      if (const TensorType* type = result->tensorType()) check(type->blank().value_or(Tensor()));
    }
  }

  void capture(FoldPlan::Store& store) {
    const Value& value = *store.value;
    if (!values_.get(value) || spoiled_.contains(analysis_.groupOf(value))) return;
    store.datum = values_.get(value).value();
    if (lastUse_.get(value) == store.after) dying_.push_back(&value);
    Tensor* tensor = store.datum.tensor();
    if (tensor == nullptr || !tensor->hasValues()) return;

    const Geometry original = tensor->geometry;
    if (original.isBroadcast()) return refuse(value, Reason::Broadcast);
    if ((tensor->isConjugate || tensor->isNegated) && showsLazyFlags(store))
      return refuse(value, Reason::Lazy);
    *tensor = rewriter_.backend().resolved(*tensor);
    const bool isSeen = analysis_.facts(value).isStorageSeen;
    const bool isWhole = tensor->geometry.offset == 0 && tensor->bytes() == tensor->storage->size();
    const bool keepsLayout = tensor->geometry.strides == original.strides || original.isDense();
    if (!keepsLayout || misleadsViews(store, original) ||
        (store.isCloned && (!original.isDense() || (isSeen && !isWhole))))
      return refuse(value, Reason::Layout);
    if (store.becomesContiguous) *tensor = asContiguous(*tensor);
    if (store.needsOwnStorage || store.becomesContiguous || !isWhole ||
        store.after != timeline_.producerOf(value)) {
      return settle(store, *tensor, isSeen);
    }
    std::optional<Tensor>& twin = settled_[timeline_.twinOf(value)];
    if (!twin || twin->geometry != tensor->geometry) {
      settle(store, *tensor, isSeen);
      twin = *tensor;
    }
    *tensor = *twin;
  }

  /// No format stores those flags. A pointwise call carries them out first anyway, but a matrix
  /// product hands them to BLAS, and a view or a caller gets them as they are.
  bool showsLazyFlags(const FoldPlan::Store& store) const {
    const auto cannotTell = [&](const FoldPlan::Reader& reader) {
      const Effects& effects = analysis_.effects(*timeline_.steps()[reader.step].node);
      return effects.isPointwise && effects.aliases.empty();
    };
    return store.isCloned || !std::ranges::all_of(store.readers, cannotTell);
  }

  /// The records of views that stay follow from the recorded strides of their base. Once that is
  /// stored, with its real strides, nothing would show that they are wrong.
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
  void settle(const FoldPlan::Store& store, Tensor& tensor, bool isSeen) {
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
    hasRefused_ = true;
  }

  void refuse(const Value& value, Reason reason) {
    refusals_.toStore[value] = reason;
    hasRefused_ = true;
  }

  Rewriter& rewriter_;
  const Analysis& analysis_;
  const FoldPolicy& policy_;
  const Timeline& timeline_;
  FoldPlan& plan_;
  Refusals& refusals_;
  Interpreter interpreter_;
  uint64_t mostBytes_ = limits::kFoldBytes;
  bool hasRefused_ = false;

  std::vector<bool> isNeeded_;
  IdMap<Value, Index> lastUse_;
  IdMap<Value, std::optional<Datum>> values_;
  IdMap<Value, std::optional<Tensor>> settled_;
  std::vector<const Value*> dying_;
  /// Groups that a step which failed should have written.
  std::unordered_set<Analysis::Group> spoiled_;
  std::unordered_set<const Storage*> programStorages_;
  std::map<std::weak_ptr<const Storage>, StoragePtr, std::owner_less<>> spilled_;
  FoldedSymbols symbols_{timeline_, plan_};
};

}  // namespace

std::optional<SymbolValues> computeStores(Rewriter& rewriter, const FoldPolicy& policy,
                                          const Timeline& timeline, FoldPlan& plan,
                                          Refusals& refusals) {
  return Computer(rewriter, policy, timeline, plan, refusals).run();
}

}  // namespace pt2opt
