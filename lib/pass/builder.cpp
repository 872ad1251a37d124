#include "pass/builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "eval/python_math.h"
#include "io/schema/tuple_returns.h"
#include "ir/mutation.h"

namespace pt2opt {
namespace {

/// Makes `node` the call, with its arguments named, and says what is wrong with them.
std::optional<ArgumentFault> fillIn(Node& node, CallSpec call, Rewriter& rewriter) {
  const Program& program = rewriter.program();
  const bool lacksOverload = std::ranges::count(call.op, '.') == 1;
  mutate(node).setTarget(isPythonMath(call.op)
                             ? call.op
                             : program.targetFor(lacksOverload ? call.op + ".default" : call.op));
  mutate(node).editArguments([&](std::vector<NamedArgument>& arguments) {
    for (Argument& argument : call.arguments)
      arguments.push_back({"", std::move(argument), usuallyPassed(false, program.origin)});
    for (auto& [name, argument] : call.keywords)
      arguments.push_back({name, std::move(argument), usuallyPassed(true, program.origin)});
  });
  const OperatorSchema* schema = rewriter.backend().schema(node.op());
  if (std::optional<ArgumentFault> fault = classifyLists(mutate(node)); fault || schema == nullptr)
    return fault;
  bindArguments(mutate(node), *schema);
  return faultIn(node, *schema);
}

std::optional<ArgumentFault> faultInOperator(const Node& call, Rewriter& rewriter) {
  if (isPythonMath(call.op())) return std::nullopt;
  if (const OperatorSchema* schema = rewriter.backend().schema(call.op()))
    return faultInDialect(call, *schema, rewriter.program().origin);
  return ArgumentFault{
      {}, "there is no operator " + call.op(), suggestOperator(call, rewriter.backend())};
}

}  // namespace

Builder Builder::with(Type type, bool derivesTypes) const {
  Builder other = *this;
  other.fallback_ = {std::move(type)};
  other.derivesTypes_ = derivesTypes;
  return other;
}

Node& Builder::create(std::string op, std::initializer_list<Operand> operands,
                      Keywords keywords) const {
  CallSpec call{.op = std::move(op), .fallback = fallback_, .derivesTypes = derivesTypes_};
  for (const Operand& operand : operands) call.arguments.push_back(operand.argument);
  for (const auto& [name, operand] : keywords) call.keywords.emplace_back(name, operand.argument);
  return create(std::move(call));
}

Node& Builder::create(CallSpec call) const {
  // The analysis has to be there before the call is, which has no results yet.
  Analysis& analysis = rewriter_.analysis();
  Graph& graph = next_.graph();
  const auto reach = [&](Argument& slot) {
    slot.as<Use>()->set(rewriter_.edits().reach(graph, *slot.value()));
  };
  for (Argument& argument : call.arguments) forEachSlot(argument, reach);
  for (auto& [name, argument] : call.keywords) forEachSlot(argument, reach);

  // An exit has no metadata, and `unflatten` needs every call to name a module.
  const Node& donor = isExit(next_) && !graph.nodes().empty() ? graph.nodes().back() : next_;
  Node& node = mutate(graph).insertBefore(next_);
  mutate(node).metadata = donor.metadata();
  if (donor.quantization() != nullptr) mutate(node).metadata.erase("custom");
  const auto withdrawn = [&](Error error) {
    mutate(graph).erase(node);
    return error;
  };

  const std::vector<Type> fallback = std::exchange(call.fallback, {});
  const bool derivesTypes = call.derivesTypes;
  std::optional<ArgumentFault> fault = fillIn(node, std::move(call), rewriter_);
  if (!fault) fault = faultInOperator(node, rewriter_);
  if (fault) throw withdrawn(wrongCall(*fault));

  Derivation derivation =
      derivesTypes ? analysis.deriver().derive(node) : Derivation::unknown("none are given");
  if (derivation.verdict != Verdict::Known && fallback.empty()) {
    throw withdrawn(inputError(fmt::format("cannot derive the types of a new {} before '{}': {}",
                                           node.op(), next_.name(), derivation.cause)));
  }
  if (derivation.verdict != Verdict::Known)
    derivation = {.returns = std::vector<Return>(fallback.size()), .types = fallback};

  const bool isSingle = isOneValue(derivation.returns);
  applyDerivation(derivation, mutate(node), rewriter_.session_.program,
                  [&] { return rewriter_.names().valueName(isSingle ? stemOf(node) : "getitem"); });
  // Older schemas do not name calls.
  if (!next_.ownName().empty())
    mutate(node).ownName =
        isSingle ? node.result()->name() : rewriter_.names().valueName(stemOf(node));
  analysis.add(node);
  return node;
}

Value& Builder::cast(Value& x, DType dtype) const {
  TensorType type = *x.tensorType();
  if (std::exchange(type.dtype, dtype) == dtype) return x;
  return withFallback(type).call("aten._to_copy", {x}, {{"dtype", dtype}});
}

Value& Builder::copy(Value& x) const {
  // ExecuTorch rejects a plain clone, unless its orders of dimensions are turned off.
  return withFallback(x.type()).call(
      rewriter_.program().origin.isEdge() ? "aten.alias_copy" : "aten.clone",
      {rewriter_.edits().bringInto(next_.graph(), x)});
}

std::optional<ArgumentFault> Builder::faultOf(const CallSpec& call) const {
  Node scratch(0, next_.graph());
  return fillIn(scratch, call, rewriter_);
}

Derivation Builder::typesOf(const CallSpec& call) const {
  Node scratch(0, next_.graph());
  if (const std::optional<ArgumentFault> fault = fillIn(scratch, call, rewriter_))
    throw wrongCall(*fault);
  return rewriter_.analysis().deriver().derive(scratch);
}

}  // namespace pt2opt
