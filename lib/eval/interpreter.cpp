#include "eval/interpreter.h"

#include <fmt/format.h>

#include <algorithm>

#include "eval/default_dtype.h"
#include "eval/python_math.h"
#include "eval/sealed_call.h"
#include "eval/wrappers.h"
#include "ir/liveness.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/subclass.h"
#include "ir/symbolic/symbols.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// A failure that already names its node, so that enclosing calls pass it on as it is.
class NodeFailure : public Error {
 public:
  using Error::Error;
};

/// Spreads the return values of an operator over the results of its node.
std::vector<Datum> spread(const Node& node, std::vector<Datum> returned, bool isFlat) {
  std::vector<Datum> results;
  auto next = returned.begin();
  for (const Return& expected : node.returns()) {
    const bool takesSeveral = isFlat && expected.form == Return::Form::List;
    for (size_t i = 0; i < (takesSeveral ? expected.count : 1) && next != returned.end();
         ++i, ++next) {
      if (expected.form == Return::Form::Absent) continue;
      if (const std::vector<Datum>* items = next->list()) {
        results.insert(results.end(), items->begin(), items->end());
      } else {
        results.push_back(std::move(*next));
      }
    }
  }
  return results;
}

std::string describeCall(const Node& node, Interpreter::Lookup lookup) {
  std::vector<std::string> arguments;
  for (const NamedArgument& named : node.arguments()) {
    const bool isData =
        named.argument.as<Subgraph>() == nullptr && named.argument.as<OpaqueArgument>() == nullptr;
    arguments.push_back(isData ? toString(toDatum(named.argument, lookup)) : "...");
  }
  return fmt::format("{}({})", node.op(), join(arguments, ", "));
}

/// Adds the values that the symbols in `type` have, given that `datum` is of that type.
void bindSymbols(const Type& type, const Datum& datum, SymbolValues& symbols) {
  const auto bind = [&](const std::shared_ptr<const SymExpr>& expr, int64_t number) {
    if (!expr) return;
    // In a loop, a size that depends on data may differ from round to round.
    if (const auto symbol = expr->asSymbol(); symbol && isDataDependent(*symbol))
      symbols.erase(std::string(*symbol));
    solve(*expr, number, symbols);
  };
  const auto* scalar = std::get_if<ScalarType>(&type);
  const auto* integer = std::get_if<int64_t>(datum.literal());
  if (scalar != nullptr && integer != nullptr && *integer > -kHuge && *integer < kHuge)
    bind(scalar->expr, *integer);
  const auto* recorded = std::get_if<TensorType>(&type);
  const Tensor* tensor = datum.tensor();
  if (recorded == nullptr || tensor == nullptr ||
      recorded->sizes.size() != tensor->geometry.sizes.size())
    return;
  for (size_t dim = 0; dim < recorded->sizes.size(); ++dim)
    bind(recorded->sizes[dim].expr, tensor->geometry.sizes[dim]);
}

/// What `access` reads from a tensor subclass under `attribute`: a plain tensor, or a nested
/// subclass.
Datum innerTensorOf(const Datum& subclass, const std::string& attribute, const Node& access) {
  if (!subclass.innerTensors)
    throw inputError("only a stored tensor subclass can be looked into, not one that is passed in");
  InnerTensors deeper;
  for (const auto& [path, tensor] : *subclass.innerTensors) {
    if (path == attribute && fitsAccess(tensor, access)) return {tensor};
    if (path.starts_with(attribute + "."))
      deeper.emplace(path.substr(attribute.size() + 1), tensor);
  }
  if (deeper.empty()) throw inputError("the pickle of the subclass holds no such tensor");
  return {Tensor(), std::make_shared<InnerTensors>(std::move(deeper))};
}

}  // namespace

Datum toDatum(const Argument& argument, Interpreter::Lookup lookup) {
  if (const Value* value = argument.value()) return lookup(*value);
  if (const auto* literal = argument.as<Literal>()) return {*literal};
  const auto* list = argument.as<List>();
  if (list == nullptr) throw inputError("it has an argument of a kind that pt2opt does not know");
  std::vector<Datum> items;
  items.reserve(list->items.size());
  for (const Argument& item : list->items) items.push_back(toDatum(item, lookup));
  return {std::move(items)};
}

std::vector<Datum> Interpreter::resume(const Graph& graph, std::vector<Datum> inputs,
                                       Checkpoint from, const CallOptions& options) {
  return runSteps(graph, std::move(inputs), std::move(from), stepsOf(graph).size(), options);
}

Interpreter::Checkpoint Interpreter::runUpTo(size_t position, const Graph& graph,
                                             std::vector<Datum> inputs, Checkpoint from,
                                             const CallOptions& options) {
  runSteps(graph, std::move(inputs), std::move(from), position, options);
  Checkpoint reached{.position = position};
  forEachValue(graph, [&](const Value& value) {
    std::optional<Datum> datum = std::exchange(values_[value], std::nullopt);
    if (!datum || value.isStored()) return;
    reached.values.push_back(&value);
    reached.data.push_back(std::move(*datum));
  });
  return reached;
}

std::vector<Datum> Interpreter::runCall(const Node& call, Lookup lookup,
                                        const CallOptions& options) {
  std::vector<Step>& steps = stepsOf(call.graph());
  Step& step = steps[placeAmongSteps_.get(call)];
  const auto defineIfInline = [&](const Value& value) {
    if (value.is(InputKind::Inline)) define(value, lookup(value));
  };
  for (const Graph* body : call.subgraphs()) {
    forEachGraph(*body, [&](const Graph& graph) {
      for (const Node& inner : graph.nodes()) inner.forEachOperand(defineIfInline);
      graph.exit().forEachOperand(defineIfInline);
    });
  }
  for (const Value* operand : step.operands) define(*operand, lookup(*operand));
  iterations_ = 0;
  runStep(step, options);
  for (const Value* operand : step.operands) values_[*operand].reset();
  std::vector<Datum> results;
  for (const Value* result : step.results)
    results.push_back(std::exchange(values_[*result], std::nullopt).value());
  return results;
}

std::vector<Datum> Interpreter::runSteps(const Graph& graph, std::vector<Datum> inputs,
                                         Checkpoint from, size_t end, const CallOptions& options) {
  if (graph.owner() == nullptr) {
    iterations_ = 0;
    symbols_.clear();
    for (size_t i = 0; i < inputs.size() && hooks_.onInput; ++i)
      hooks_.onInput(*graph.inputs()[i], inputs[i]);
  }
  for (size_t i = 0; i < inputs.size(); ++i) define(*graph.inputs()[i], std::move(inputs[i]));
  for (size_t i = 0; i < from.values.size(); ++i) define(*from.values[i], std::move(from.data[i]));
  std::vector<Datum> outputs;
  for (Step& step : std::span(stepsOf(graph)).first(end).subspan(from.position)) {
    if (hooks_.beforeCall) hooks_.beforeCall(*step.node);
    if (step.node != &graph.exit()) {
      runStep(step, options);
    } else {
      for (const NamedArgument& output : graph.outputs()) {
        outputs.push_back(toDatum(output.argument,
                                  [&](const Value& value) { return values_.get(value).value(); }));
      }
    }
    for (const Value* value : step.dying) values_[*value].reset();
  }
  return outputs;
}

std::vector<Interpreter::Step>& Interpreter::stepsOf(const Graph& graph) {
  std::vector<Step>& steps = steps_[&graph];
  if (!steps.empty()) return steps;
  const LastUses lastUses = findLastUses(graph);
  for (const Node& node : graph.nodes()) {
    Step step{&node, std::nullopt, shownDefaultDType(node), {}, {}, lastUses[steps.size()]};
    for (const auto& result : node.results()) step.results.push_back(result.get());
    node.forEachOperand([&](const Value& operand) { step.operands.push_back(&operand); });
    if (!onlyPrints(node.op()) && !lackOfKernel(node) && !givesMetaTensor(node))
      step.binding = bind(node);
    placeAmongSteps_[node] = steps.size();
    steps.push_back(std::move(step));
  }
  steps.push_back({.node = &graph.exit(), .dying = lastUses.back()});
  return steps;
}

void Interpreter::define(const Value& value, Datum datum) {
  if (hooks_.standIn != nullptr) bindSymbols(value.type(), datum, symbols_);
  values_[value] = std::move(datum);
}

void Interpreter::runStep(Step& step, CallOptions options) {
  const Node& node = *step.node;
  const auto hasNoValues = [&](const Value* operand) {
    return isUnknown(values_.get(*operand).value());
  };
  bool isStubbed = false;
  if (!step.binding || std::ranges::any_of(step.operands, hasNoValues)) {
    if (onlyPrints(node.op()) && node.results().empty()) return;
    std::optional<Error> obstacle = lackOfKernel(node);
    isStubbed = obstacle && hooks_.standIn != nullptr && hooks_.standIn->covers(node);
    if (!obstacle || isStubbed) obstacle = lackOfValues(node);
    if (obstacle) return skip(node, *obstacle);
  }
  const auto lookup = [&](const Value& value) { return values_.get(value).value(); };
  options.defaultDType = step.defaultDType.value_or(options.defaultDType);
  if (hooks_.onOperands) hooks_.onOperands(node, lookup, options);
  std::vector<Datum> results;
  try {
    std::optional<Datum> substitute =
        hooks_.substitute ? hooks_.substitute(node, lookup) : std::nullopt;
    results = substitute     ? std::vector{std::move(*substitute)}
              : isStubbed    ? hooks_.standIn->resultsOf(node, lookup, symbols_)
              : step.binding ? callOperator(node, *step.binding, lookup, options)
                             : evaluate(node, lookup, options);
  } catch (const NodeFailure&) {
    throw;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    const std::string source = node.metadata().sourceLine();
    throw NodeFailure(error.kind(),
                      fmt::format("node '{}', {}, failed: {}", node.name(),
                                  describeCall(node, lookup), error.what()),
                      source.empty() ? error.hint() : "at " + source);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Value& result = *step.results[i];
    if (hooks_.onResult && !isUnknown(results[i])) hooks_.onResult(result, results[i]);
    define(result, std::move(results[i]));
  }
}

void Interpreter::skip(const Node& node, const Error& obstacle) {
  if (!hooks_.onUnknown) {
    const std::string source = node.metadata().sourceLine();
    throw NodeFailure(ErrorKind::Input,
                      fmt::format("cannot run node '{}': {}{}", node.name(), obstacle.what(),
                                  source.empty() ? "" : ", at " + source),
                      obstacle.hint());
  }
  hooks_.onUnknown(node, obstacle.what());
  // An unknown operator without results can only be there for what it writes.
  const OperatorSchema* schema = backend_.schema(node.op());
  for (const NamedArgument& named : node.arguments()) {
    const auto isThisAndWritten = [&](const auto& parameter) {
      return parameter.isWritten && parameter.name == named.name;
    };
    if (schema != nullptr ? std::ranges::none_of(schema->parameters, isThisAndWritten)
                          : !node.results().empty()) {
      continue;
    }
    for (const Value* written : valuesIn(named.argument)) {
      const Tensor* tensor = values_.get(*written).value().tensor();
      if (tensor != nullptr && tensor->hasValues()) spoiled_.insert(tensor->storage);
    }
  }
  for (const auto& result : node.results()) values_[*result] = Datum::unknown();
}

std::vector<Datum> Interpreter::toResults(const Node& node, std::vector<Datum> returned,
                                          bool isFlat) {
  std::vector<Datum> results = spread(node, std::move(returned), isFlat);
  if (results.size() != node.results().size()) {
    throw inputError(fmt::format("it gives {}, and the graph expects {}",
                                 counted(results.size(), "result"), node.results().size()));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorType* type = node.results()[i]->tensorType();
    if (Tensor* tensor = results[i].tensor(); tensor != nullptr && type != nullptr)
      tensor->device = type->device;
  }
  return results;
}

std::vector<Datum> Interpreter::evaluate(const Node& node, Lookup lookup,
                                         const CallOptions& options) {
  if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
    return toResults(node, callHigherOrder(node, *call, lookup, options), true);
  }
  if (const std::optional<SealedCall> call = SealedCall::of(node)) {
    std::vector<Datum> operands;
    for (const Argument* operand : call->operands) operands.push_back(toDatum(*operand, lookup));
    const auto runBody = [&](std::vector<Datum> inputs) {
      return run(*call->body, std::move(inputs), options);
    };
    return toResults(node, call->run(backend_, std::move(operands), runBody), true);
  }
  if (const std::optional<WrappedCall> call = WrappedCall::of(node))
    return toResults(node, callWrapped(backend_, node, *call, lookup, options), false);
  if (const std::string* attribute = accessedAttribute(node))
    return toResults(node, {innerTensorOf(lookup(*node.self()), *attribute, node)}, false);
  if (node.callsOperator()) {
    if (std::optional<Binding> binding = bind(node))
      return callOperator(node, *binding, lookup, options);
    throw inputError("it has an argument that this LibTorch's operator does not take" +
                     (seriesGap_.empty() ? "" : ": " + seriesGap_));
  }
  std::vector<Literal> operands;
  for (const NamedArgument& named : node.arguments())
    operands.push_back(toDatum(named.argument, lookup).asLiteral());
  return toResults(node, {{callPythonMath(node.op(), operands)}}, true);
}

}  // namespace pt2opt
