#include "text/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "infer/arguments.h"
#include "ir/mutation.h"
#include "support/text.h"
#include "text/values.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

/// The names of the members of an enum.
template <class Enum>
std::vector<std::string> namesUpTo(Enum last) {
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(last); ++i)
    names.emplace_back(nameOf(static_cast<Enum>(i)));
  return names;
}

template <class Enum>
std::optional<Enum> memberNamed(std::string_view word, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (nameOf(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

std::string takeFqn(Cursor& cursor, const Value& input) {
  const Place start = cursor.place();
  std::string fqn = cursor.take("=") ? cursor.takeString() : input.name();
  if (std::ranges::any_of(split(fqn, '.'), &std::string_view::empty))
    throw cursor.error(start, "the tensor's name is empty, or has an empty part");
  return fqn;
}

std::vector<Argument> takePinned(Cursor& cursor, const Scope& top) {
  std::vector<Argument> arguments;
  cursor.expect("(");
  cursor.takeList(")", [&] {
    const Place start = cursor.place();
    if (!classify(arguments.emplace_back(top.takeOperand())))
      throw cursor.error(start, "a program cannot hold this list");
    for (Value* value : valuesIn(arguments.back())) mutate(*value).pin();
  });
  return arguments;
}

}  // namespace

std::vector<std::string> inputKeywords() { return namesUpTo(InputKind::User); }

std::optional<InputKind> inputKindNamed(std::string_view keyword) {
  return memberNamed(keyword, InputKind::User);
}

Value& takeInput(InputKind kind, Cursor& cursor, Scope& top, EmbeddedTensors& tensors,
                 const std::function<Backend&()>& backend) {
  Value& input = mutate(top.graph()).addInput(top.takeDeclaration(kind == InputKind::Parameter));
  const SourceMap::Declaration declaration = top.declarationOf(input);
  if (!declaration.type) throw cursor.expected("':' and a type, such as float32[2, 3]");
  const bool fits = kind == InputKind::Object
                        ? std::holds_alternative<ObjectType>(input.type())
                        : kind == InputKind::User || input.tensorType() != nullptr;
  if (!fits) {
    throw cursor.error(*declaration.type,
                       fmt::format("{} is no type for `{}`", toString(input.type()), nameOf(kind)),
                       kind == InputKind::Object ? "write object(\"its class\")"
                                                 : "write a tensor's, such as float32[2, 3]");
  }
  top.define(input);
  InputSpec& spec = *(mutate(input).spec = std::make_unique<InputSpec>(kind));
  if (kind != InputKind::User && kind != InputKind::Token) spec.fqn = takeFqn(cursor, input);
  spec.persistent = kind != InputKind::Buffer || !cursor.take("(not persistent)");
  if (cursor.take("(spec")) {
    spec.passthrough = takeExtras(cursor);
    cursor.expect(")");
  }
  if (const Place start = cursor.place(); spec.isStored() && cursor.takeWord("values")) {
    if (!tensors.emplace(spec.fqn, takeValues(cursor, input.type(), backend)).second)
      throw cursor.error(start, fmt::format("'{}' has been given its values before", spec.fqn));
  }
  cursor.expectLineEnd();
  return input;
}

OutputSpec takeRole(Cursor& cursor) {
  OutputSpec spec;
  if (!cursor.take("(")) return spec;
  const Place start = cursor.place();
  const std::string_view word = cursor.takeWord();
  const std::optional<OutputKind> kind = memberNamed(word, OutputKind::UserInputGradient);
  if (!kind) {
    throw cursor.error(start, fmt::format("'{}' is no kind of output", word),
                       suggest(word, namesUpTo(OutputKind::UserInputGradient)));
  }
  spec.kind = *kind;
  if (spec.kind >= OutputKind::BufferMutation) spec.target = takePath(cursor);
  spec.passthrough = takeExtras(cursor);
  cursor.expect(")");
  return spec;
}

void takeModules(Cursor& cursor, const Scope& top, std::vector<ModuleCall>& calls,
                 FunctionRef<bool()> nextLine) {
  auto next = calls.begin();
  const auto skipTo = [&](auto end) {
    for (; next != end; ++next) next->hasSignature &= next->fqn.empty();
  };
  while (nextLine()) {
    const Place start = cursor.place();
    if (!cursor.takeWord("module"))
      throw cursor.expected("no more lines", "the graph ends at its first `return`");
    const std::string fqn = cursor.takeString();
    skipTo(std::find_if(next, calls.end(), [&](const ModuleCall& call) {
      return call.hasSignature && call.fqn == fqn;
    }));
    if (next == calls.end())
      throw cursor.error(start, fmt::format("the program preserves no further call of '{}'", fqn));
    next->inputs = takePinned(cursor, top);
    cursor.expect("->");
    (next++)->outputs = takePinned(cursor, top);
    cursor.expectLineEnd();
  }
  skipTo(calls.end());
}

}  // namespace pt2opt::text
