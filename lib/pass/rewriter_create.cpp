// How the rewriter makes and edits calls, and checks them against their schemas.

#include <fmt/format.h>

#include <algorithm>

#include "eval/python_math.h"
#include "infer/arguments.h"
#include "infer/renewal.h"
#include "io/schema/tuple_returns.h"
#include "pass/rewriter.h"

namespace pt2opt {
namespace {

using Passed = NamedArgument::Passed;

/// A wrong call is the pass's fault, not its input's.
Error wrongCall(const ArgumentFault& fault) {
  return {ErrorKind::Internal, "it makes a wrong call: " + fault.cause, fault.hint};
}

/// Names the arguments, and says what is wrong with them.
std::optional<ArgumentFault> bindAndCheck(Node& call, const Program& program, Backend& backend) {
  if (std::optional<ArgumentFault> fault = classifyLists(call); fault || isPythonMath(call.op()))
    return fault;
  const OperatorSchema* schema = backend.schema(call.op());
  if (schema == nullptr)
    return ArgumentFault{{}, "there is no operator " + call.op(), suggestOperator(call, backend)};
  bindArguments(call, *schema);
  const std::optional<ArgumentFault> fault = faultIn(call, *schema);
  return fault ? fault : faultInDialect(call, *schema, program.origin);
}

}  // namespace

Node& Rewriter::insert(const Node& model, std::string target,
                       std::vector<NamedArgument> arguments) {
  Graph& graph = model.graph();
  // An exit has no metadata, and `unflatten` needs every call to name a module.
  const Node& donor = isExit(model) && !graph.nodes().empty() ? graph.nodes().back() : model;
  Node& node = graph.insertBefore(model);
  node.setTarget(std::move(target));
  node.metadata = donor.metadata;
  if (donor.quantization) node.metadata.erase("custom");
  node.editArguments([&](std::vector<NamedArgument>& own) { own = std::move(arguments); });
  return node;
}

Node& Rewriter::create(const Node& model, Call call) {
  TypeDeriver& deriver = analysis().deriver();
  std::vector<NamedArgument> arguments;
  for (Argument& argument : call.arguments)
    arguments.push_back({"", std::move(argument), usuallyPassed(false, program().origin)});
  for (auto& [name, argument] : call.keywords)
    arguments.push_back({name, std::move(argument), usuallyPassed(true, program().origin)});
  const bool lacksOverload = std::ranges::count(call.op, '.') == 1;
  Node& node = insert(model,
                      isPythonMath(call.op)
                          ? call.op
                          : program().targetFor(lacksOverload ? call.op + ".default" : call.op),
                      std::move(arguments));
  const auto withdrawn = [&](Error error) {
    model.graph().erase(node);
    return error;
  };
  if (const auto fault = bindAndCheck(node, program(), backend()))
    throw withdrawn(wrongCall(*fault));

  Derivation derivation = deriver.derive(node);
  if (derivation.verdict != Verdict::Known && call.fallback.empty()) {
    throw withdrawn(inputError(fmt::format("cannot derive the types of a new {} before '{}': {}",
                                           node.op(), model.name(), derivation.cause)));
  }
  if (derivation.verdict != Verdict::Known)
    derivation = {.returns = std::vector<Return>(call.fallback.size()), .types = call.fallback};

  const bool isSingle = isOneValue(derivation.returns);
  applyDerivation(derivation, node, program(),
                  [&] { return names().valueName(isSingle ? stemOf(node) : "getitem"); });
  // Older schemas do not name calls.
  if (!model.ownName.empty())
    node.ownName = isSingle ? node.result()->name : names().valueName(stemOf(node));
  analysis().add(node);
  return node;
}

Value& Rewriter::insertCall(const Node& model, std::string_view op,
                            std::vector<NamedArgument> arguments, Type type) {
  changed_ = true;
  for (NamedArgument& named : arguments) {
    if (!program().origin.predatesPyTorch27()) named.passed = Passed::Positionally;
  }
  Node& node = insert(model, program().targetFor(op), std::move(arguments));
  Value& result = node.addResult(names().valueName(stemOf(node)), std::move(type));
  if (!model.ownName.empty()) node.ownName = result.name;
  if (session_.analysis) session_.analysis->add(node);
  return result;
}

void Rewriter::setArgument(Node& call, std::string_view name, Argument argument) {
  noteEdit(call);
  const OperatorSchema* schema = backend().schema(call.op());
  call.editArguments([&](std::vector<NamedArgument>& arguments) {
    if (const auto given = std::ranges::find(arguments, name, &NamedArgument::name);
        given != arguments.end()) {
      given->argument = std::move(argument);
      return;
    }
    // It is positional if it is the next parameter after those that are.
    const auto next = std::ranges::find(arguments, Passed::ByKeyword, &NamedArgument::passed);
    const auto place = static_cast<size_t>(next - arguments.begin());
    const bool isNext = schema != nullptr && place < schema->parameters.size() &&
                        schema->parameters[place].name == name &&
                        !schema->parameters[place].isKeywordOnly;
    arguments.insert(isNext ? next : arguments.end(), {std::string(name), std::move(argument),
                                                       usuallyPassed(!isNext, program().origin)});
  });
  if (const std::optional<ArgumentFault> fault = classifyLists(call)) throw wrongCall(*fault);
}

void Rewriter::rewire(Node& user, FunctionRef<std::optional<Argument>(const Value&)> substitute) {
  user.forEachSlot([&](Argument& slot) {
    std::optional<Argument> other = substitute(*slot.value());
    if (!other) return;
    noteEdit(user);
    if (Value* value = other->value()) {
      slot.as<Use>()->set(value->isStored() ? reach(user.graph(), *value) : *value);
    } else {
      slot = std::move(*other);
    }
  });
}

void Rewriter::retype(Value& input, Type type) {
  changed_ = true;
  input.type = std::move(type);
  retyped_.push_back(&input);
  if (input.is(InputKind::User)) signature().inputsChanged();
}

void Rewriter::renewTypes() {
  Renewal renewal(program(), [&]() -> Backend& { return backend(); });
  for (const Value* input : retyped_) renewal.markChanged(*input);
  renewal.run();
}

/// Notes whether the call fits its schema before it is edited. One from another release of PyTorch
/// may not, which verifyCalls() must not blame on the pass.
void Rewriter::noteEdit(const Node& call) {
  changed_ = true;
  if (didFit_.contains(call.id())) return;
  const OperatorSchema* schema = backend().schema(call.op());
  didFit_[call.id()] = schema != nullptr && !faultIn(call, *schema);
}

/// Checks new and edited calls against their schemas, including those that a pass has put straight
/// into the graph.
void Rewriter::verifyCalls() {
  forEachNode(program().graph(), [&](const Node& call) {
    const auto edited = didFit_.find(call.id());
    if (!isCreated(call) && (edited == didFit_.end() || !edited->second)) return;
    changed_ = true;
    const OperatorSchema* schema = backend().schema(call.op());
    if (const auto fault = schema != nullptr ? faultIn(call, *schema) : std::nullopt)
      throw wrongCall(*fault);
  });
}

}  // namespace pt2opt
