#include "fold/budget.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "support/sizes.h"

namespace pt2opt {
namespace {

/// A blank tensor as large as the value will be. It has no storage if the value's sizes are
/// symbolic, and so not yet known, or if the value is on the meta device.
Tensor recordedTensor(const Value& value) {
  const TensorType* type = value.tensorType();
  if (type == nullptr || type->device.isMeta()) return {};
  const auto isSymbolic = [](const SymInt& size) { return size.expr != nullptr; };
  const bool overflows = !type->geometry() && std::ranges::none_of(type->sizes, isSymbolic) &&
                         std::ranges::none_of(type->strides, isSymbolic);
  return overflows ? Tensor::blank(DType::UInt8, Geometry::contiguous({kHuge - 1}))
                   : type->blank().value_or(Tensor());
}

}  // namespace

InputSpec specFor(const FoldPlan::Store& store, const Timeline& timeline,
                  std::optional<InputKind> kind) {
  const Value* first = timeline.provenanceOf(*store.value).firstStored;
  if (kind || first == nullptr) return {.kind = kind.value_or(InputKind::Buffer)};
  return {.kind = first->spec()->kind, .persistent = first->spec()->persistent};
}

bool FoldBudget::fitsAsRecorded(Refusals& refusals) const {
  if (plan_.stores.empty()) return true;
  // A view is predicted to have the storage of its base, and anything else one of its own.
  IdMap<Value, StoragePtr> storages;
  const auto storageOf = [&](const Value& value) {
    return value.isStored() ? rewriter_.program().storedFor(value).tensor.storage
                            : storages.get(value);
  };
  for (const Timeline::Step& step : timeline_.steps()) {
    if (!step.isKnown()) continue;
    for (const auto& result : step.node->results()) {
      const Effects::Alias* alias = rewriter_.analysis().effects(*step.node).aliasOf(*result);
      StoragePtr storage = alias != nullptr && alias->isCertain
                               ? storageOf(timeline_.originOf(*alias->operand))
                               : storageOf(timeline_.representativeOf(*result));
      storages[*result] = storage ? std::move(storage) : recordedTensor(*result).storage;
    }
  }
  std::vector<Tensor> tensors;
  for (const FoldPlan::Store& store : plan_.stores) {
    Tensor& tensor = tensors.emplace_back(recordedTensor(*store.value));
    if (store.becomesContiguous) {
      tensor = Tensor::blank(tensor.dtype, Geometry::contiguous(tensor.geometry.sizes));
    } else if (tensor.hasValues() && !store.needsOwnStorage &&
               store.after == timeline_.producerOf(*store.value)) {
      tensor.storage = storageOf(*store.value);
    }
  }
  return fits(tensors, refusals);
}

bool FoldBudget::fitsAsComputed(Refusals& refusals) const {
  if (plan_.stores.empty()) return true;
  std::vector<Tensor> tensors;
  for (const FoldPlan::Store& store : plan_.stores)
    tensors.push_back(store.datum.tensor() != nullptr ? *store.datum.tensor() : Tensor());
  return fits(tensors, refusals);
}

FoldBudget::Payloads FoldBudget::freedPayloads() const {
  const Program& program = rewriter_.program();
  const Analysis& analysis = rewriter_.analysis();

  // A payload is freed if a step that goes reads it, and nothing else needs it.
  std::set<const Storage*> orphaned;
  for (Timeline::Index index = 0; index < timeline_.steps().size(); ++index) {
    for (const Timeline::Read& read : timeline_.steps()[index].reads) {
      if (!plan_.stays(index) && read.origin->isStored())
        orphaned.insert(program.storedFor(*read.origin).tensor.storage.get());
    }
  }
  std::set<std::string_view> dropped;
  for (const auto& input : program.graph().inputs()) {
    const bool goes =
        input->isStored() && !plan_.isRead(*input) && analysis.whyNotFrozen(*input) == Reason::None;
    if (goes && orphaned.contains(program.storedFor(*input).tensor.storage.get()))
      dropped.insert(input->spec()->fqn);
  }
  std::set<PayloadKey> seen;
  Payloads freed;
  for (const auto& [fqn, stored] : program.state) {
    if (!stored.tensor.hasValues()) continue;
    const PayloadKey key = payloadKey(stored.tensor, stored.inStateDict);
    const bool isFirst = seen.insert(key).second;
    if (!dropped.contains(fqn)) {
      freed.erase(key);
    } else if (isFirst) {
      freed[key] = stored.tensor.storage->size();
    }
  }
  return freed;
}

std::vector<int64_t> FoldBudget::costsOf(const std::vector<Tensor>& tensors,
                                         Payloads& freed) const {
  // A storage is trimmed to what is read of it, so its tensors together never cost more than its
  // size. A payload that the program has already costs nothing.
  Payloads unpaid;
  for (const auto& [fqn, stored] : rewriter_.program().state) {
    if (stored.tensor.hasValues()) unpaid.emplace(payloadKey(stored.tensor, stored.inStateDict), 0);
  }
  std::vector<int64_t> costs(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].hasValues()) continue;
    const PayloadKey key =
        payloadKey(tensors[i], specFor(plan_.stores[i], timeline_).inStateDict());
    const bool isWhole = rewriter_.analysis().facts(*plan_.stores[i].value).isStorageSeen;
    const auto reused = freed.find(key);
    int64_t& left = reused != freed.end()
                        ? reused->second
                        : unpaid.try_emplace(key, tensors[i].storage->size()).first->second;
    const int64_t taken = isWhole ? left : std::min(left, tensors[i].footprint());
    left -= taken;
    if (reused == freed.end()) costs[i] = taken;
  }
  return costs;
}

bool FoldBudget::fits(const std::vector<Tensor>& tensors, Refusals& refusals) const {
  Payloads freed = freedPayloads();
  const std::vector<int64_t> costs = costsOf(tensors, freed);
  int64_t growth = 0;
  for (const int64_t cost : costs) growth = saturatingAdd(growth, cost);
  std::unordered_map<const Storage*, int64_t> freedByStorage;
  int64_t excess = growth - std::max<int64_t>(rewriter_.budget().room(), 0);
  for (const auto& [key, bytes] : freed) {
    freedByStorage[std::get<const Storage*>(key)] += bytes;
    excess -= bytes;
  }
  if (excess <= 0) return true;

  // Refuse the stores that cost most for what they free, until the excess is made up.
  const IdMap<Value, double> credit = credits(freedByStorage);
  const auto netCost = [&](size_t i) {
    return static_cast<double>(costs[i]) - credit.get(*plan_.stores[i].value);
  };
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::erase_if(order, [&](size_t i) { return costs[i] == 0; });
  std::ranges::sort(order, std::greater(), [&](size_t i) { return std::pair(netCost(i), i); });
  auto left = static_cast<double>(excess);
  for (const size_t i : order) {
    if (i != order.front() && (left <= 0 || netCost(i) <= 0)) break;
    // The next plan would store its operands instead. Those that are no smaller are refused now.
    const int64_t bytes = recordedTensor(*plan_.stores[i].value).footprint();
    const double affordable = std::max(netCost(i) - left, 0.0);
    refuse(plan_.stores[i], refusals, [&](const Value& source) {
      const int64_t own = recordedTensor(source).footprint();
      const bool isAsLarge = bytes > 0 && own >= bytes;
      if (!isEager_) return isAsLarge && source.hasOneUse();
      return isAsLarge || static_cast<double>(own) - credit.get(source) > affordable;
    });
    left -= netCost(i);
  }
  return false;
}

IdMap<Value, double> FoldBudget::credits(
    const std::unordered_map<const Storage*, int64_t>& freed) const {
  const auto storageOf = [&](const Value& input) {
    return rewriter_.program().storedFor(input).tensor.storage.get();
  };
  std::unordered_map<const Storage*, int> storageReaders;
  IdMap<Value, int> readers;
  const auto forEachFoldedRead = [&](const Timeline::Step& step, const auto& visit) {
    for (const Timeline::Read& read : step.reads) {
      if (step.isKnown() && !read.isShapeOnly) visit(*read.origin);
    }
  };
  for (const Timeline::Step& step : timeline_.steps()) {
    forEachFoldedRead(step, [&](const Value& origin) {
      ++(origin.isStored() ? storageReaders[storageOf(origin)] : readers[origin]);
    });
  }
  for (const FoldPlan::Store& store : plan_.stores) ++readers[*store.value];

  IdMap<Value, double> perReader;
  for (const Timeline::Step& step : timeline_.steps()) {
    double incoming = 0;
    forEachFoldedRead(step, [&](const Value& origin) {
      const auto bytes = origin.isStored() ? freed.find(storageOf(origin)) : freed.end();
      incoming += bytes != freed.end()
                      ? static_cast<double>(bytes->second) / storageReaders[bytes->first]
                      : perReader.get(origin);
    });
    int outgoing = 0;
    for (const auto& result : step.node->results()) outgoing += readers.get(*result);
    for (const auto& result : step.node->results())
      perReader[*result] = incoming / std::max(outgoing, 1);
  }
  return perReader;
}

void FoldBudget::refuse(const FoldPlan::Store& store, Refusals& refusals,
                        FunctionRef<bool(const Value&)> isNoBetter) const {
  if (store.becomesContiguous) {
    refusals.toRelayOut[*store.value] = true;
    return;
  }
  refusals.toStore[*store.value] = Reason::Growth;
  for (std::vector<const Value*> pending = {store.value}; !pending.empty();) {
    const Timeline::Step& step = timeline_.steps()[timeline_.producerOf(*pending.back())];
    pending.pop_back();
    for (const Timeline::Read& read : step.reads) {
      const Value& origin = *read.origin;
      if (timeline_.producerOf(origin) == Timeline::kNever ||
          refusals.toStore.get(origin) != Reason::None) {
        continue;
      }
      const bool isView = rewriter_.analysis().facts(origin).hasInput;
      if (isView || !isNoBetter(origin)) continue;
      refusals.toStore[origin] = Reason::Growth;
      pending.push_back(&origin);
    }
  }
}

}  // namespace pt2opt
