#include "analysis/effects.h"

#include <algorithm>
#include <span>

#include "analysis/operators.h"
#include "eval/python_math.h"
#include "ir/names.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/subclass.h"
#include "ir/ops/wrapped_call.h"

namespace pt2opt {
namespace {

enum class Sharing : uint8_t { Never, Maybe, Always };

/// Works out the effects of a call whose arguments fit its operator's schema.
class EffectFinder {
 public:
  EffectFinder(const Node& node, const OperatorSchema& schema, std::vector<const Argument*> bound,
               Trust trust)
      : node_(node),
        schema_(schema),
        bound_(std::move(bound)),
        name_(atenName(node)),
        trust_(trust) {}

  Effects find() {
    effects_.isExternal = schema_.isExternal || has(node_, Trait::SetsStorage);
    effects_.isRandom = schema_.isSeeded && !isSwitchedOff();
    effects_.reshapes =
        (schema_.isInplaceView && name_ != "detach_") || has(node_, Trait::ResizesUndeclared);
    effects_.seesStorage = has(node_, Trait::SeesStorage);
    effects_.isPointwise = schema_.isPointwise;
    findWrites();
    findAliases();
    effects_.isCheck =
        schema_.returnAliases.empty() && effects_.writes.empty() && !effects_.isExternal;
    return std::move(effects_);
  }

 private:
  /// Whether the call passes False or 0 for `parameter`.
  bool isZero(std::string_view parameter) const {
    return schema_.passed(node_, parameter).number() == 0.0;
  }

  /// Dropout, RNNs, attention and rrelu are tagged as random, but only some calls of them are.
  bool isSwitchedOff() const {
    const bool skipsZeroRate = has(node_, Trait::Dropout, Trait::DropoutInPlace);
    return isZero("train") || isZero("training") || isZero("dropout_p") || isZero("dropout") ||
           (skipsZeroRate && isZero("p"));
  }

  std::vector<Value*> operandsAt(size_t index) const {
    return index < bound_.size() && bound_[index] != nullptr ? valuesIn(*bound_[index])
                                                             : std::vector<Value*>();
  }

  void findWrites() {
    const bool isNorm = has(node_, Trait::UpdatesStatistics);
    for (size_t i = 0; i < bound_.size(); ++i) {
      const OperatorSchema::Parameter& parameter = schema_.parameters[i];
      const bool isStatistic = isNorm && parameter.name.starts_with("running_");
      if (isStatistic ? isZero("training") || isZero("use_input_stats") : !parameter.isWritten)
        continue;
      for (Value* operand : operandsAt(i)) effects_.writes.push_back(operand);
    }
  }

  Sharing undeclaredSharing() const {
    if (has(node_, Trait::Dropout)) return effects_.isRandom ? Sharing::Never : Sharing::Always;
    if (has(node_, Trait::AliasesUndeclared)) return Sharing::Always;
    return has(node_, Trait::MayAliasUndeclared) ? Sharing::Maybe : Sharing::Never;
  }

  void findAliases() {
    const Sharing undeclared = undeclaredSharing();
    auto first = node_.results().begin();
    for (size_t i = 0; i < node_.returns().size(); ++i) {
      const std::span results(first, node_.returns()[i].count);
      first += std::ssize(results);
      if (undeclared != Sharing::Never) {
        addAliases(results, operandsAt(has(node_, Trait::AliasesSecondArgument) ? 1 : 0),
                   undeclared);
      }
      if (i >= schema_.returnAliases.size()) continue;
      for (const size_t parameter : schema_.returnAliases[i]) {
        addAliases(results, operandsAt(parameter),
                   has(node_, Trait::MayCopy) ? Sharing::Maybe : Sharing::Always);
      }
    }
    if (has(node_, Trait::SetsStorage)) addAliases(node_.results(), operandsAt(1), Sharing::Maybe);
    if (!givesSparse(node_)) return;
    // A sparse tensor may be built right on the indices and values that it is given.
    node_.forEachOperand([&](Value& operand) {
      for (const auto& result : node_.results()) {
        if (operand.tensorType() != nullptr)
          effects_.aliases.push_back({result.get(), &operand, false});
      }
    });
  }

  void addAliases(std::span<const std::unique_ptr<Value>> results,
                  const std::vector<Value*>& operands, Sharing sharing) {
    // Several operands either have a result each, as in `broadcast_tensors`, or are combined into a
    // new tensor.
    if (operands.empty() || (operands.size() > 1 && operands.size() != results.size())) return;
    for (size_t i = 0; i < results.size(); ++i) {
      Value* operand = operands[operands.size() > 1 ? i : 0];
      const Sharing refined = sharing == Sharing::Maybe ? refine(*results[i], *operand) : sharing;
      if (refined != Sharing::Never)
        effects_.aliases.push_back({results[i].get(), operand, refined == Sharing::Always});
    }
  }

  /// Decides from the recorded types whether a call that may copy does.
  Sharing refine(const Value& result, const Value& operand) const {
    const TensorType* to = result.tensorType();
    const TensorType* from = operand.tensorType();
    if (to == nullptr || from == nullptr || trust_ < Trust::DType) return Sharing::Maybe;
    if (to->dtype != from->dtype || to->device != from->device) return Sharing::Never;
    if (name_ == "type_as") return Sharing::Always;
    if (name_ == "to") {
      if (schema_.passed(node_, "copy").is(true)) return Sharing::Never;
      if (isZero("copy") && schema_.passed(node_, "memory_format").is(None()))
        return Sharing::Always;
    }
    const std::optional<Geometry> before = from->geometry();
    const std::optional<Geometry> after = to->geometry();
    if (trust_ < Trust::Strides || !before || !after) return Sharing::Maybe;
    if (has(node_, Trait::Reshapes))
      return before->stridesAsView(after->sizes) ? Sharing::Always : Sharing::Never;
    if (name_ == "contiguous" && before->numel() > 0)
      return addressAlike(*before, *after) ? Sharing::Always : Sharing::Never;
    return Sharing::Maybe;
  }

  const Node& node_;
  const OperatorSchema& schema_;
  std::vector<const Argument*> bound_;
  std::string_view name_;
  Trust trust_;
  Effects effects_;
};

Effects unknownEffects(const Node& node) {
  Effects effects{.isUnknown = true, .reshapes = true, .seesStorage = true};
  node.forEachOperand([&](Value& operand) {
    if (!std::holds_alternative<ScalarType>(operand.type())) effects.writes.push_back(&operand);
  });
  for (const auto& result : node.results()) {
    if (!effects.writes.empty())
      effects.aliases.push_back({result.get(), effects.writes.front(), false});
  }
  return effects;
}

/// The effects of a higher-order call that takes an operator, such as `auto_functionalized`.
Effects wrappedEffects(const Node& node, const WrappedCall& call, Backend& backend,
                       bool isVouchedFor) {
  const OperatorSchema* schema = backend.schema(call.op);
  const bool writesToCopies = call.kind == WrappedCall::Kind::AutoFunctionalized ||
                              call.kind == WrappedCall::Kind::AutoFunctionalizedV2;
  if (writesToCopies && isVouchedFor) {
    return {.isRandom = schema != nullptr && schema->isSeeded,
            .seesStorage = true,
            .lacksKernel = schema == nullptr};
  }
  const bool isPureBuiltIn =
      schema != nullptr && !schema->isLoaded && !schema->isSeeded && !schema->isExternal &&
      std::ranges::none_of(schema->parameters, &OperatorSchema::Parameter::isWritten);
  if (isPureBuiltIn && call.kind == WrappedCall::Kind::OutDType) return {};
  // Only in the top graph can a token that nothing needs any more be taken out of the signature.
  if (isPureBuiltIn && call.kind == WrappedCall::Kind::WithEffects &&
      schema->returnAliases.empty() && node.result() != nullptr &&
      node.graph().owner() == nullptr) {
    return {.isCheck = true};
  }
  return unknownEffects(node);
}

}  // namespace

const Effects::Alias* Effects::aliasOf(const Value& result) const {
  // A split can have thousands of aliases. The ids of their results nearly always count up, which
  // saves the search.
  if (aliases.size() > 1) {
    const auto guess = static_cast<size_t>(result.id() - aliases.front().result->id());
    if (guess < aliases.size() && aliases[guess].result == &result) return &aliases[guess];
  }
  const auto found = std::ranges::find(aliases, &result, &Alias::result);
  return found == aliases.end() ? nullptr : &*found;
}

Reason Effects::whyNeeded() const {
  return isRandom          ? Reason::Random
         : isExternal      ? Reason::Effect
         : !writes.empty() ? Reason::Written
                           : Reason::None;
}

bool Effects::isView() const {
  return isPure() && !aliases.empty() && std::ranges::all_of(aliases, &Alias::isCertain);
}

Effects effectsOf(const Node& node, Backend& backend, Trust trust,
                  const std::vector<std::string>& vouchedFor) {
  if (!node.callsOperator()) return isPythonMath(node.op()) ? Effects() : unknownEffects(node);
  if (HigherOrderCall::of(node)) return {};
  if (accessedAttribute(node) != nullptr) return {.aliases = {{node.result(), node.self(), false}}};
  if (const std::optional<WrappedCall> call = WrappedCall::of(node))
    return wrappedEffects(node, *call, backend, matchesOperator(vouchedFor, call->op));
  const auto isOpaque = [](const NamedArgument& named) {
    return named.argument.as<OpaqueArgument>() != nullptr ||
           named.argument.as<Subgraph>() != nullptr;
  };
  const OperatorSchema* schema = backend.schema(node.op());
  const bool isForeign = schema == nullptr || schema->isLoaded;
  if (std::ranges::any_of(node.arguments(), isOpaque) ||
      (isForeign && !matchesOperator(vouchedFor, node)))
    return unknownEffects(node);
  // A call without results can only be there for a side effect, even if a glob says that it is
  // pure.
  if (schema == nullptr)
    return node.results().empty() ? unknownEffects(node) : Effects{.lacksKernel = true};
  auto bound = schema->bind(node);
  if (!bound) return unknownEffects(node);
  Effects effects = EffectFinder(node, *schema, std::move(*bound), trust).find();
  if (isForeign && effects.isCheck) return unknownEffects(node);
  // A view with qparams computes new values, but PyTorch ignores the qparams and makes a real view.
  // So its alias is uncertain, as is any that a loaded operator declares.
  for (Effects::Alias& alias : effects.aliases)
    alias.isCertain &= !node.quantization() && !isForeign;
  return effects;
}

}  // namespace pt2opt
