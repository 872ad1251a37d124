#include "precision/half/conversion.h"

#include <algorithm>
#include <map>

#include "analysis/operators.h"
#include "edit/cast_storage.h"
#include "infer/derive.h"
#include "ir/ops/higher_order.h"
#include "pass/builder.h"

namespace pt2opt::precision {
namespace {

class Converter {
 public:
  Converter(Rewriter& rewriter, const Plan& plan, DType narrow)
      : rewriter_(rewriter), analysis_(rewriter.analysis()), plan_(plan), narrow_(narrow) {}

  size_t run() {
    Graph& top = rewriter_.program().graph();
    forEachGraph(top, [&](const Graph& graph) {
      forEachValue(graph, [&](Value& value) {
        wasFloat32_[value] = isFloat32(value);
        if (!plan_.isNarrow.get(value) || !isFloat32(value)) return;
        edits_.tensorType(value).dtype = narrow_;
      });
    });
    convertWeights();
    convert(top);
    castResults(top);
    return count_;
  }

 private:
  /// Whole storages are cast, so that tied weights and views of one storage stay so.
  void convertWeights() {
    const Program& program = rewriter_.program();
    std::map<StoragePtr, StoragePtr> narrowed;
    for (const auto& input : program.graph().inputs()) {
      if (!input->isStored() || !plan_.isNarrow.get(*input)) continue;
      const StoragePtr& storage = program.storedFor(*input).tensor.storage;
      const int64_t count = storage->size() / itemSize(DType::Float32);
      const Tensor all{DType::Float32, Geometry::contiguous({count}), storage};
      narrowed.try_emplace(storage, castOnDemand(all, narrow_, rewriter_.backend()).storage);
    }
    for (const auto& input : program.graph().inputs()) {
      if (!input->isStored() || !plan_.isNarrow.get(*input)) continue;
      Tensor& tensor = edits_.program().storedFor(*input).tensor;
      if (std::exchange(tensor.dtype, narrow_) != narrow_)
        tensor.storage = narrowed.at(tensor.storage);
    }
  }

  void convert(Graph& graph) {
    // A cast that follows a call goes in before `next`, and so is not visited.
    for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
      Node& call = *next++;
      if (const std::optional<HigherOrderCall> outer = HigherOrderCall::of(call)) {
        for (Graph* body : outer->bodies) convert(*body);
      } else if (roleOf(call, analysis_.effects(call)) != Role::Neutral) {
        convert(call, next != graph.nodes().end() ? *next : graph.exit());
      } else if (has(call, Trait::ChecksType) && plan_.isNarrow.get(*call.self())) {
        narrowLiterals(call);
      }
    }
  }

  void convert(Node& call, const Node& next) {
    const bool isNarrow = plan_.computesNarrow.get(call);
    const DType dtype = isNarrow ? narrow_ : DType::Float32;
    checkNeedsNoCastOfMemory(call, dtype);
    edits_.rewire(call, [&](Value& operand, std::string_view name) -> std::optional<Argument> {
      if (!wasFloat32_.get(operand)) return std::nullopt;
      Value& cast =
          operandAs(staysWideInNarrowCall(call, name) ? DType::Float32 : dtype, operand, call);
      return &cast != &operand ? std::optional(Argument::of(cast)) : std::nullopt;
    });
    if (!isNarrow) return;
    narrowLiterals(call);
    Value* result = call.results().empty() ? nullptr : call.results().front().get();
    if (result != nullptr && isFloat32(*result)) widenAfter(*result, next);
    if (call.results().size() > 1 && analysis_.effects(call).aliases.empty()) typeStatistics(call);
  }

  /// A cast is a copy, so a call must not view or write to one in the place of its operand. The
  /// plan rules that out, and this throws an internal error if it has not.
  void checkNeedsNoCastOfMemory(const Node& call, DType dtype) const {
    const Effects& effects = analysis_.effects(call);
    std::vector<Value*> shared = effects.writes;
    for (const Effects::Alias& alias : effects.aliases) shared.push_back(alias.operand);
    for (const Value* value : shared) {
      if (wasFloat32_.get(*value) && value->tensorType()->dtype != dtype)
        throw internalError("the plan parts '" + call.name() + "' from its memory");
    }
  }

  /// Replaces each argument `float32`, as a cast, a constructor or a check has one.
  void narrowLiterals(Node& call) {
    edits_.replaceLiterals(call, [&](const NamedArgument& named) {
      return ArgumentView(&named.argument).is(DType::Float32) ? std::optional<Literal>(narrow_)
                                                              : std::nullopt;
    });
  }

  /// Derives the dtypes of a norm's further results, since some kernels give their statistics in
  /// float32 whatever they are given. A call whose statistics are used is never narrow.
  void typeStatistics(const Node& call) {
    const std::vector<Type> types = analysis_.deriver().derive(call).types;
    for (size_t i = 1; i < std::min(types.size(), call.results().size()); ++i) {
      if (const auto* type = std::get_if<TensorType>(&types[i]))
        edits_.tensorType(*call.results()[i]).dtype = type->dtype;
    }
  }

  /// For a narrow call whose result has to be wide: casts the result once, and has all users read
  /// the cast. So they still share one memory, and may write to it.
  void widenAfter(Value& result, const Node& next) {
    edits_.tensorType(result).dtype = narrow_;
    Value& wide = cast(result, DType::Float32, next);
    edits_.metadata(*wide.producer()) = result.producer()->metadata();
    edits_.interpose(result, wide);
    analysis_.share(result, wide);
    wasFloat32_[wide] = std::exchange(wasFloat32_[result], false);
    narrowSource_[wide] = &result;
  }

  /// Returns `value` as `dtype` for `user` to read: itself, an earlier cast, or a new one.
  Value& operandAs(DType dtype, Value& value, const Node& user) {
    if (value.tensorType()->dtype == dtype) return value;
    // After a write, an earlier cast is out of date. And `unflatten` lets nothing new cross the
    // edge of a module whose signature is preserved.
    const bool mayReuse = !analysis_.facts(value).isWritten && !analysis_.hasPinnedValues();
    if (!mayReuse) return cast(value, dtype, user);
    if (Value* source = narrowSource_.get(value)) return *source;
    Value*& known = casts_[{&user.graph(), &value}];
    if (known == nullptr) known = &cast(value, dtype, user);
    return *known;
  }

  Value& cast(Value& value, DType dtype, const Node& next) {
    TensorType type = *value.tensorType();
    type.dtype = dtype;
    // Cast before an `expand`, not after. A cast of the broadcast would store every repeat, and its
    // strides could change the layout of what follows.
    const Node* source = value.producer();
    if (source != nullptr && source->op() == "aten.expand.default" &&
        !analysis_.facts(value).isReshaped) {
      Value& repeated = operandAs(dtype, *source->self(), next);
      return Builder(rewriter_, next)
          .withFallback(type)
          .call(source->op(), {repeated, *source->argument("size")});
    }
    ++count_;
    Value& result = Builder(rewriter_, next).cast(value, dtype);
    if (dtype == DType::Float32 && analysis_.facts(value).hasInput)
      markAsDequantize(edits_.metadata(*result.producer()));
    return result;
  }

  void castResults(Graph& top) {
    const std::vector<OutputSpec>& specs = rewriter_.program().outputSpecs;
    for (size_t i = 0; i < specs.size(); ++i) {
      Value* wide = top.outputs()[i].argument.value();
      if (wide == nullptr || specs[i].kind != OutputKind::User) continue;
      const Value* planned = narrowSource_.get(*wide) != nullptr ? narrowSource_.get(*wide) : wide;
      if (plan_.isCastForCaller.get(*planned))
        edits_.setArgumentAt(top.exit(), i, Argument::of(cast(*wide, narrow_, top.exit())));
    }
  }

  Rewriter& rewriter_;
  Edits edits_ = rewriter_.edits();
  Analysis& analysis_;
  const Plan& plan_;
  DType narrow_;
  /// The values that may need a cast. Floats that the model itself has made narrow never do.
  IdMap<Value, bool> wasFloat32_;
  /// For each cast that widenAfter() has made, the narrow result that it reads.
  IdMap<Value, Value*> narrowSource_;
  std::map<std::pair<const Graph*, const Value*>, Value*> casts_;
  size_t count_ = 0;
};

}  // namespace

size_t convert(Rewriter& rewriter, const Plan& plan, DType narrow) {
  return Converter(rewriter, plan, narrow).run();
}

}  // namespace pt2opt::precision
