#include "pass/edits.h"

#include <algorithm>

#include "infer/arguments.h"
#include "ir/mutation.h"
#include "pass/rewriter.h"

namespace pt2opt {
namespace {

bool isOutput(const Value& value) {
  return std::ranges::any_of(
      value.uses(), [](const Use& use) { return use.user() != nullptr && isExit(*use.user()); });
}

}  // namespace

Edits::Edits(Rewriter& rewriter)
    : rewriter_(rewriter), session_(rewriter.session_), pending_(rewriter.pending_) {}

void Edits::noteChange() { rewriter_.changed_ = true; }

/// Notes whether the call fits its schema before it is edited. One from another release of PyTorch
/// may not, which must not be blamed on the pass.
void Edits::noteEdit(const Node& call) {
  noteChange();
  if (pending_.didFit.contains(call.id())) return;
  const OperatorSchema* schema = rewriter_.backend().schema(call.op());
  pending_.didFit[call.id()] = schema != nullptr && !faultIn(call, *schema);
}

bool Edits::canForward(const Value& value, const Value& other) {
  return !value.isPinned() &&
         (!isOutput(value) || (other.producer() != nullptr && !isOutput(other)));
}

void Edits::forward(Value& value, Value& other) {
  if (value.isUsed()) noteChange();
  session_.interfaces.equate(value, other);
  mutate(value).replaceUsesWith(other);
  if (value.isPinned()) mutate(other).renewPin();
}

void Edits::interpose(Value& value, Value& result) {
  mutate(value).replaceUsesWith(result);
  setArgument(*result.producer(), "self", Argument::of(value));
}

void Edits::rewire(Node& user,
                   FunctionRef<std::optional<Argument>(Value&, std::string_view)> substitute) {
  mutate(user).editArguments([&](std::vector<NamedArgument>& arguments) {
    for (NamedArgument& named : arguments) {
      forEachSlot(named.argument, [&](Argument& slot) {
        std::optional<Argument> other = substitute(*slot.value(), named.name);
        if (!other) return;
        noteEdit(user);
        if (Value* value = other->value()) {
          slot.as<Use>()->set(reach(user.graph(), *value));
        } else {
          slot = std::move(*other);
        }
      });
    }
  });
}

void Edits::rewire(Node& user, FunctionRef<std::optional<Argument>(Value&)> substitute) {
  rewire(user, [&](Value& operand, std::string_view /*parameter*/) { return substitute(operand); });
}

void Edits::rewire(Node& user, const Value& operand, const Argument& other) {
  rewire(user, [&](const Value& read) {
    return &read == &operand ? std::optional(other) : std::nullopt;
  });
}

void Edits::setArgument(Node& call, std::string_view name, Argument argument) {
  noteEdit(call);
  const OperatorSchema* schema = rewriter_.backend().schema(call.op());
  mutate(call).editArguments([&](std::vector<NamedArgument>& arguments) {
    if (const auto given = std::ranges::find(arguments, name, &NamedArgument::name);
        given != arguments.end()) {
      given->argument = std::move(argument);
      return;
    }
    // It is positional if it is the next parameter after those that are.
    const auto next =
        std::ranges::find(arguments, NamedArgument::Passed::ByKeyword, &NamedArgument::passed);
    const auto place = static_cast<size_t>(next - arguments.begin());
    const bool isNext = schema != nullptr && place < schema->parameters.size() &&
                        schema->parameters[place].name == name &&
                        !schema->parameters[place].isKeywordOnly;
    arguments.insert(
        isNext ? next : arguments.end(),
        {std::string(name), std::move(argument), usuallyPassed(!isNext, session_.program.origin)});
  });
  if (const std::optional<ArgumentFault> fault = classifyLists(mutate(call)))
    throw wrongCall(*fault);
}

void Edits::setArgumentAt(Node& call, size_t index, Argument argument) {
  noteEdit(call);
  mutate(call).editArguments([&](std::vector<NamedArgument>& arguments) {
    arguments.at(index).argument = std::move(argument);
  });
}

void Edits::replaceLiterals(Node& call,
                            FunctionRef<std::optional<Literal>(const NamedArgument&)> substitute) {
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    if (call.arguments()[i].argument.as<Literal>() == nullptr) continue;
    if (std::optional<Literal> other = substitute(call.arguments()[i]))
      setArgumentAt(call, i, {std::move(*other)});
  }
}

void Edits::dropArguments(Node& call) {
  noteEdit(call);
  mutate(call).editArguments([](std::vector<NamedArgument>& arguments) { arguments.clear(); });
}

void Edits::setOperator(Node& call, std::string_view op) {
  noteEdit(call);
  mutate(call).setTarget(session_.program.targetFor(op));
}

Metadata& Edits::metadata(Node& call) {
  noteChange();
  return mutate(call).metadata;
}

void Edits::eraseMetadata(Node& call, std::string_view key) {
  if (mutate(call).metadata.erase(key)) noteChange();
}

void Edits::withdraw(Node& created) {
  if (created.id() < pending_.firstCreated)
    throw internalError("it withdraws '" + created.name() + "', which it has not created");
  mutate(created.graph()).erase(created);
}

Type& Edits::type(Value& value) {
  noteChange();
  return mutate(value).type;
}

void Edits::forEachType(FunctionRef<void(Type&)> visit) {
  forEachGraph(program().graph(), [&](Graph& graph) {
    forEachValue(graph, [&](Value& value) { visit(mutate(value).type); });
    for (auto& [name, type] : mutate(graph).spareTypes) visit(type);
  });
}

void Edits::dropSpareTypes() {
  forEachGraph(program().graph(), [](Graph& graph) { mutate(graph).spareTypes.clear(); });
}

void Edits::rename(Value& value, std::string name) {
  noteChange();
  mutate(value).name = std::move(name);
}

Value& Edits::addInput(std::string name, Type type) {
  Value& input = mutate(program().graph()).addInput(std::move(name), std::move(type));
  mutate(input).spec = std::make_unique<InputSpec>();
  return input;
}

Program& Edits::program() {
  noteChange();
  return session_.program;
}

void Edits::discard(const Node& node, std::string_view action, Sources sources,
                    std::string detail) {
  // A check leaves nothing behind when it is folded.
  if (sources && !rewriter_.analysis().effects(node).isCheck) session_.builtIn.push_back(sources);
  Remark& remark = pending_.discarded[node.id()] =
      rewriter_.report().remarkOn(node, action, std::move(detail));
  remark.sources = std::move(sources);
}

void Edits::discard(const Value& input, std::string_view action, std::string detail) {
  noteChange();
  pending_.isDiscardedInput[input] = true;
  rewriter_.report().changed(input, action, std::move(detail));
}

void Edits::assume(const Value& input) {
  const Stored& stored = session_.program.storedFor(input);
  if (stored.sources) {
    session_.builtIn.push_back(session_.sourcesOf(input));
  } else {
    session_.assumed.try_emplace(input.spec()->fqn, stored.tensor);
  }
}

}  // namespace pt2opt
