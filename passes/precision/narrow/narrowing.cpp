#include "passes/precision/narrow/narrowing.h"

#include <algorithm>
#include <map>
#include <set>

#include "edit/cast_storage.h"
#include "ir/ops/higher_order.h"
#include "pass/builder.h"
#include "support/disjoint_sets.h"
#include "target/call_features.h"

namespace pt2opt::passes {
namespace {

class Narrower {
 public:
  Narrower(Rewriter& rewriter, const Narrowing& request)
      : rewriter_(rewriter), request_(request), sets_(top_.ids().values) {}

  size_t run() {
    forEachGraph(top_, [&](const Graph& graph) {
      forEachValue(graph, [&](Value& value) {
        const TensorType* type = value.tensorType();
        if (type == nullptr || type->dtype != request_.wide) return;
        values_.push_back(&value);
        wasWide_[value] = true;
      });
    });
    if (values_.empty()) return 0;
    forEachNode(top_, [&](Node& call) { calls_.push_back(&call); });
    joinWhatSharesADType();
    findWhatStays();
    for (Value* value : values_) {
      if (!staysWide(*value)) edits_.tensorType(*value).dtype = request_.narrow;
    }
    convertStoredTensors();
    const auto changed = std::ranges::count_if(calls_, [&](Node* call) { return convert(*call); });
    castOutputs();
    return changed;
  }

 private:
  void joinWhatSharesADType() {
    std::map<Analysis::AliasSet, const Value*> byAliasSet;
    std::map<StoragePtr, const Value*> byStorage;
    for (const Value* value : values_) {
      join(value, byAliasSet.try_emplace(analysis_.aliasSetOf(*value), value).first->second);
      if (!value->isStored()) continue;
      const StoragePtr& storage = program_.storedFor(*value).tensor.storage;
      if (storage) join(value, byStorage.try_emplace(storage, value).first->second);
    }
    for (const Node* call : calls_) {
      if (const std::optional<HigherOrderCall> flow = HigherOrderCall::of(*call))
        joinAcrossEdges(*call, *flow);
    }
  }

  void joinAcrossEdges(const Node& call, const HigherOrderCall& flow) {
    for (const Graph* body : flow.bodies) {
      for (size_t i = 0; i < flow.operands.size(); ++i)
        join(flow.operands[i]->value(), body->inputs()[i].get());
      size_t place = 0;
      for (const NamedArgument& output : body->outputs()) {
        // An output that is None has no result.
        if (output.argument.literal<None>() == nullptr && place < call.results().size())
          join(output.argument.value(), call.results()[place++].get());
      }
    }
    for (size_t i = 0; i < std::min(flow.carried, call.results().size()); ++i)
      join(flow.operands[i]->value(), call.results()[i].get());
  }

  void join(const Value* a, const Value* b) {
    if (a != nullptr && b != nullptr && wasWide_.get(*a) && wasWide_.get(*b))
      sets_.join(a->id(), b->id());
  }

  bool staysWide(const Value& value) {
    return wasWide_.get(value) && wideSets_.contains(sets_.rootOf(value.id()));
  }

  /// Returns whether that is news.
  bool keepWide(const Value& value) {
    return wasWide_.get(value) && wideSets_.insert(sets_.rootOf(value.id())).second;
  }

  bool touchesWide(const Node& call) const {
    return touchesTensor(call, [&](const Value& tensor) { return wasWide_.get(tensor); });
  }

  void findWhatStays() {
    for (const Value* value : values_) {
      const Obstacle obstacle = whyValueStays(*value);
      if (obstacle) keepWide(*value);
      if (obstacle && value->isStored())
        rewriter_.report().kept(*value, obstacle.reason, obstacle.detail);
    }
    keepSharedOutputsWide();
    for (const Node* call : calls_) {
      const Obstacle obstacle = touchesWide(*call) ? whyCallStays(*call) : Obstacle();
      if (obstacle) rewriter_.report().kept(*call, obstacle.reason, obstacle.detail);
      isWide_[*call] = static_cast<bool>(obstacle);
    }
    // Each round goes forwards, so only a write or a loop that reaches back takes another.
    for (bool hasNews = true; hasNews;) {
      hasNews = false;
      for (const Node* call : calls_) hasNews |= spreadOver(*call);
    }
  }

  Obstacle whyValueStays(const Value& value) const {
    const AliasFacts& facts = analysis_.facts(value);
    const Node* owner = value.graph().owner();
    if (value.isPinned()) return {Reason::Preserved};
    if (analysis_.isOpaque(value) || (owner != nullptr && !HigherOrderCall::of(*owner)))
      return {Reason::Opaque};
    if (facts.isStorageSeen) return {Reason::Layout};
    if (value.spec() == nullptr) return request_.whyValueStays(value);
    // The caller can see these, so their dtypes are part of the interface.
    if (facts.isWritten || analysis_.isTarget(value)) return {Reason::Written};
    if (facts.isReturned || (!value.isStored() && !request_.convertsInterface))
      return {Reason::Returned};
    if (!value.isStored()) return request_.whyValueStays(value);
    if (const Reason reason = rewriter_.protection().of(program_, value); reason != Reason::None)
      return {reason};
    return program_.storedFor(value).tensor.hasValues() ? request_.whyValueStays(value)
                                                        : Obstacle{Reason::NoValues};
  }

  /// A cast for each would part two results that share their memory.
  void keepSharedOutputsWide() {
    std::set<Analysis::AliasSet> returned;
    top_.exit().forEachOperand([&](const Value& output) {
      if (!returned.insert(analysis_.aliasSetOf(output)).second) keepWide(output);
    });
  }

  Obstacle whyCallStays(const Node& call) const {
    if (HigherOrderCall::of(call) || has(call, Trait::ReadsOnlyType)) return {};
    if (const Reason reason = analysis_.whyUntouchable(call); reason != Reason::None)
      return {reason};
    // Random numbers are drawn differently for each dtype.
    if (analysis_.effects(call).isRandom) return {Reason::Random};
    if (atenName(call).empty() || call.op() == "aten.view.dtype" || has(call, Trait::FixedDType))
      return {Reason::Unsupported, "its operator depends on the dtype"};
    return request_.whyCallStays(call);
  }

  /// A call is wide if it gives or writes wide memory, and then all that it gives or writes is.
  bool spreadOver(const Node& call) {
    if (HigherOrderCall::of(call) || has(call, Trait::ReadsOnlyType)) return false;
    std::vector<const Value*> made;
    for (const auto& result : call.results()) made.push_back(result.get());
    for (const Value* written : analysis_.effects(call).writes) made.push_back(written);
    bool& isWide = isWide_[call];
    isWide |= std::ranges::any_of(made, [&](const Value* value) { return staysWide(*value); });
    if (!request_.castsOperands && !has(call, Trait::Casts))
      call.forEachOperand([&](const Value& operand) { isWide |= staysWide(operand); });
    return isWide && std::ranges::count_if(made, [&](auto* value) { return keepWide(*value); }) > 0;
  }

  /// Whole storages are cast, so that tied tensors and views of one storage stay so.
  void convertStoredTensors() {
    std::map<StoragePtr, StoragePtr> narrowed;
    for (const Value* value : values_) {
      if (!value->isStored() || staysWide(*value)) continue;
      Tensor& tensor = edits_.program().storedFor(*value).tensor;
      if (std::exchange(tensor.dtype, request_.narrow) == request_.narrow) continue;
      const int64_t count = tensor.storage->size() / itemSize(request_.wide);
      const Tensor all{request_.wide, Geometry::contiguous({count}), tensor.storage};
      StoragePtr& cast = narrowed[tensor.storage];
      if (!cast) cast = castOnDemand(all, request_.narrow, rewriter_.backend()).storage;
      tensor.storage = cast;
      // Other integers might not fit, here or in the calls that follow.
      if (!isInexact(request_.wide)) edits_.assume(*value);
      rewriter_.report().changed(*value, "converted", "to " + nameOf(request_.narrow));
    }
  }

  /// Returns whether the call now computes narrow.
  bool convert(Node& call) {
    if (!touchesWide(call) || HigherOrderCall::of(call)) return false;
    if (has(call, Trait::ReadsOnlyType)) {
      if (call.self() != nullptr && !staysWide(*call.self())) narrowLiterals(call);
      return false;
    }
    const DType dtype = isWide_.get(call) ? request_.wide : request_.narrow;
    edits_.rewire(call, [&](Value& operand, std::string_view name) -> std::optional<Argument> {
      if (!wasWide_.get(operand) || operand.tensorType()->dtype == dtype) return std::nullopt;
      if (has(call, Trait::Casts) && name == "self" && !isWide_.get(call)) return std::nullopt;
      return Argument::of(castFor(call, operand, dtype));
    });
    if (isWide_.get(call)) return false;
    narrowLiterals(call);
    if (has(call, Trait::Converts)) keepCopying(call);
    rewriter_.report().changed(call, "converted", "to " + nameOf(request_.narrow));
    return true;
  }

  void narrowLiterals(Node& call) {
    edits_.replaceLiterals(call, [&](const NamedArgument& named) {
      const bool isWide = ArgumentView(&named.argument).is(request_.wide);
      return isWide ? std::optional<Literal>(request_.narrow) : std::nullopt;
    });
    // A constructor of integers gives int64 unless it is told otherwise.
    const bool takesTensors = call.self() != nullptr && call.self()->tensorType() != nullptr;
    if (!takesTensors && call.passed("dtype").isNone() && call.result() != nullptr &&
        isOneOf(atenName(call), {"arange", "full"}))
      edits_.setArgument(call, "dtype", {Literal(request_.narrow)});
  }

  /// A `to` between the two dtypes made a copy, and would now return its operand.
  void keepCopying(Node& call) {
    Value* source = call.self();
    const Value* result = call.result();
    if (source == nullptr || result == nullptr || wasWide_.get(*source) == wasWide_.get(*result) ||
        source->tensorType()->dtype != result->tensorType()->dtype)
      return;
    const auto isSeen = [&](const Value& value) {
      return analysis_.facts(value).isWritten || analysis_.facts(value).isReturned;
    };
    // The copy has no gaps either, which a later `view` may count on.
    if (isSeen(*source) || isSeen(*result) ||
        source->tensorType()->strides != result->tensorType()->strides)
      edits_.setArgumentAt(call, 0, Argument::of(Builder(rewriter_, call).copy(*source)));
  }

  Value& castFor(const Node& user, Value& value, DType dtype) {
    // After a write, an earlier cast is out of date. And `unflatten` lets nothing new cross the
    // edge of a module whose signature is preserved.
    const bool mayReuse = !analysis_.facts(value).isWritten && !analysis_.hasPinnedValues();
    Value*& known = casts_[{&user.graph(), &value}];
    if (known == nullptr || !mayReuse) known = &Builder(rewriter_, user).cast(value, dtype);
    return *known;
  }

  void castOutputs() {
    for (size_t i = 0; i < top_.outputs().size(); ++i) {
      Value* output = top_.outputs()[i].argument.value();
      const bool isConverted = request_.convertsInterface && isInexact(request_.wide) &&
                               program_.outputSpecs[i].kind == OutputKind::User;
      if (output == nullptr || !wasWide_.get(*output)) continue;
      const DType dtype =
          isConverted && !analysis_.facts(*output).hasInput ? request_.narrow : request_.wide;
      Value& cast = Builder(rewriter_, top_.exit()).cast(*output, dtype);
      if (&cast != output) edits_.setArgumentAt(top_.exit(), i, Argument::of(cast));
    }
  }

  Rewriter& rewriter_;
  const Narrowing& request_;
  const Program& program_ = rewriter_.program();
  Graph& top_ = program_.graph();
  Analysis& analysis_ = rewriter_.analysis();
  Edits edits_ = rewriter_.edits();
  /// The values of the wide dtype, and all calls, as they were before.
  std::vector<Value*> values_;
  std::vector<Node*> calls_;
  IdMap<Value, bool> wasWide_;
  /// The values that have to share a dtype, by their ids, and the roots of those that stay wide.
  DisjointSets sets_;
  std::set<size_t> wideSets_;
  IdMap<Node, bool> isWide_;
  std::map<std::pair<const Graph*, const Value*>, Value*> casts_;
};

}  // namespace

size_t Narrowing::run(Rewriter& rewriter) const { return Narrower(rewriter, *this).run(); }

}  // namespace pt2opt::passes
