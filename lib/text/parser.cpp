// Turns the lines of a text into a graph. It knows the grammar, and leaves what calls mean to the
// checker.

#include <fmt/format.h>

#include <algorithm>

#include "infer/arguments.h"
#include "support/encoding.h"
#include "support/text.h"
#include "text/appendix.h"
#include "text/arguments.h"
#include "text/checker.h"
#include "text/text.h"
#include "text/types.h"
#include "text/values.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

using Line = SourceMap::Line;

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

class Parser {
 public:
  Parser(std::string_view content, const std::string& path,
         const std::function<Backend&()>& backend)
      : cursor_(content, path),
        backend_(backend),
        sizes_(program()),
        appendix_(cursor_, program(), sizes_) {}

  Parsed parse() {
    cursor_.moveTo(0);
    Scope top{program().graph()};
    top_ = &top;
    takeBody(top, 0);
    takeModules(top);
    if (!appendix_.keepsInputOrder) program().sortInputs();
    parsed_.manifest = appendix_.manifest;
    parsed_.hasNewInputs = appendix_.userInputs != userInputs_;
    check(parsed_, source_, cursor_, backend_);
    return std::move(parsed_);
  }

 private:
  /// The names of one graph. Their keys point into the values.
  struct Scope {
    Graph& graph;
    std::unordered_map<std::string_view, Value*> values = {};
  };

  Program& program() { return parsed_.program; }

  /// Goes to the next statement that is not of the appendix. False if there is none.
  bool nextStatement() {
    while (cursor_.skipEmptyLines()) {
      if (!Appendix::startsAt(cursor_)) return true;
      cursor_.takeRestOfLine();
    }
    return false;
  }

  void takeBody(Scope& scope, int depth) {
    while (nextStatement()) {
      const std::string_view keyword = cursor_.peekKeyword();
      if (keyword == "return") return takeReturn(scope);
      const std::optional<InputKind> kind = memberNamed(keyword, InputKind::User);
      if (kind && depth == 0) {
        takeInput(*kind);
      } else if (keyword.empty()) {
        takeCall(scope, depth);
      } else {
        throw misplaced(keyword, kind.has_value());
      }
    }
    throw cursor_.error(cursor_.place(), "the graph does not end", "end it with a `return` line");
  }

  Error misplaced(std::string_view keyword, bool isInput) {
    const Place start = cursor_.place();
    if (isInput) return cursor_.error(start, "a subgraph takes its inputs in its `graph` line");
    if (keyword == "graph")
      return cursor_.error(start, "no call before this graph has it as an argument");
    if (keyword == "module") return cursor_.error(start, "`module` lines follow the last `return`");
    std::vector<std::string> keywords = namesUpTo(InputKind::User);
    keywords.insert(keywords.end(), {"return", "range", "symbol", "operator", "graph"});
    const std::vector<std::string> near = nearest(keyword, keywords, 1);
    return cursor_.error(start, fmt::format("no statement starts with '{}'", keyword),
                         near.empty() ? "a call reads `y = aten.relu(x)`" : suggest(keyword, near));
  }

  /// `name` or `name: type`.
  std::unique_ptr<Value> takeDeclaration(Scope& scope, bool isParameter = false) {
    SourceMap::Declaration declaration{cursor_.place()};
    std::unique_ptr<Value> value = scope.graph.makeValue(takeName(cursor_));
    if (cursor_.take(":")) {
      declaration.type = cursor_.place();
      value->type = takeType(cursor_, isParameter, sizes_);
    }
    declaration.fingerprint = fingerprintOf(cursor_.since(declaration.start));
    source_.declarations[*value] = declaration;
    return value;
  }

  void define(Scope& scope, Value& value) {
    const bool isFixed =
        std::holds_alternative<Literal>(value.type) && source_.declarations.get(value).type;
    if (isFixed && value.name.empty()) return;
    const auto [entry, isNew] = scope.values.emplace(value.name, &value);
    const Value* other = entry->second;
    const Place start = source_.declarations.get(value).start;
    if (!isNew) {
      throw cursor_.error(
          start, fmt::format("'{}' is defined twice", value.name),
          "the first is at " + cursor_.describe(source_.declarations.get(*other).start));
    }
  }

  Value* lookUp(const Scope& scope, const std::string& name) const {
    if (const auto own = scope.values.find(name); own != scope.values.end()) return own->second;
    const auto outer = top_->values.find(name);
    return outer != top_->values.end() && outer->second->is(InputKind::Inline) ? outer->second
                                                                               : nullptr;
  }

  Error undefined(const Scope& scope, const std::string& name, Place place) const {
    std::vector<std::string> names;
    for (const auto& [known, value] : scope.values) names.emplace_back(known);
    std::ranges::sort(names);
    names.insert(names.end(), {"True", "False", "None"});
    const bool isNear = !nearest(name, names, 1).empty();
    return cursor_.error(place, fmt::format("nothing before this line defines '{}'", name),
                         top_->values.contains(name)
                             ? "a subgraph sees only its own inputs, so pass it in"
                         : isNear ? suggest(name, names)
                                  : "");
  }

  Argument takeOperand(const Scope& scope) {
    return takeArgument(
        cursor_, [&](const std::string& name, std::optional<Place> place) -> Value* {
          Value* value = lookUp(scope, name);
          const auto* fixed = value != nullptr && source_.declarations.get(*value).type
                                  ? std::get_if<Literal>(&value->type)
                                  : nullptr;
          if (!place) return fixed == nullptr ? value : nullptr;
          if (value == nullptr) throw undefined(scope, name, *place);
          if (fixed == nullptr) return value;
          throw cursor_.error(
              *place,
              fmt::format("'{}' is fixed to {}, and no call can read it", name, spell(*fixed)),
              "write that value here");
        });
  }

  void takeInput(InputKind kind) {
    cursor_.takeWord();
    Value& input = top_->graph.addInput(takeDeclaration(*top_, kind == InputKind::Parameter));
    const SourceMap::Declaration declaration = source_.declarations.get(input);
    if (!declaration.type) throw cursor_.expected("':' and a type, such as float32[2, 3]");
    const bool fits = kind == InputKind::Object
                          ? std::holds_alternative<ObjectType>(input.type)
                          : kind == InputKind::User || input.tensorType() != nullptr;
    if (!fits) {
      throw cursor_.error(*declaration.type,
                          fmt::format("{} is no type for `{}`", toString(input.type), nameOf(kind)),
                          kind == InputKind::Object ? "write object(\"its class\")"
                                                    : "write a tensor's, such as float32[2, 3]");
    }
    define(*top_, input);
    if (kind == InputKind::User)
      userInputs_ = fingerprintOf(cursor_.since(declaration.start), userInputs_);
    InputSpec& spec = *(input.spec = std::make_unique<InputSpec>(kind));
    if (kind != InputKind::User && kind != InputKind::Token) spec.fqn = takeFqn(input);
    spec.persistent = kind != InputKind::Buffer || !cursor_.take("(not persistent)");
    if (cursor_.take("(spec")) {
      spec.passthrough = takeExtras(cursor_);
      cursor_.expect(")");
    }
    if (const Place start = cursor_.place(); spec.isStored() && cursor_.takeWord("values")) {
      if (!parsed_.tensors.emplace(spec.fqn, takeValues(cursor_, input.type, backend_)).second)
        throw cursor_.error(start, fmt::format("'{}' has been given its values before", spec.fqn));
    }
    cursor_.expectLineEnd();
  }

  std::string takeFqn(const Value& input) {
    const Place start = cursor_.place();
    std::string fqn = cursor_.take("=") ? cursor_.takeString() : input.name;
    if (std::ranges::any_of(split(fqn, '.'), &std::string_view::empty))
      throw cursor_.error(start, "the tensor's name is empty, or has an empty part");
    return fqn;
  }

  /// Whether the statement at the cursor has an `=` before its operator.
  bool hasResults() {
    const Place start = cursor_.place();
    const bool isQuoted = cursor_.peek() == '"';
    const bool isDotted = contains(cursor_.takeDottedWords(), ".");
    const bool isOperator = isQuoted || isDotted || cursor_.take("::") || cursor_.take("(");
    cursor_.moveTo(start);
    return !isOperator;
  }

  void takeResults(Scope& scope, Node& call) {
    do {
      std::vector<std::unique_ptr<Value>> values;
      const auto takeResult = [&] {
        const Value& result = *values.emplace_back(takeDeclaration(scope));
        const std::optional<Place> type = source_.declarations.get(result).type;
        if (type && std::holds_alternative<Literal>(result.type))
          throw cursor_.error(*type, "this is no type for a result",
                              "write one such as float32[2, 3] or int(s0)");
      };
      const Return::Form form = cursor_.takeWord("None") ? Return::Form::Absent
                                : cursor_.take("[")      ? Return::Form::List
                                                         : Return::Form::Single;
      if (form == Return::Form::List) cursor_.takeList("]", takeResult);
      if (form == Return::Form::Single) takeResult();
      call.addReturn(form, std::move(values));
    } while (cursor_.take(","));
    cursor_.expect("=");
  }

  void takeCall(Scope& scope, int depth) {
    Node& call = scope.graph.append();
    Line line{cursor_.place()};
    if (hasResults()) takeResults(scope, call);
    line.op = cursor_.place();
    call.setTarget(takeTarget(cursor_, program()));
    const auto declared = appendix_.operators.find(call.target());
    line.isDeclared = declared != appendix_.operators.end();
    cursor_.expect("(");
    call.editArguments([&](std::vector<NamedArgument>& arguments) {
      bool isKeyword = false;
      cursor_.takeList(")", [&] {
        line.arguments.push_back(cursor_.place());
        const size_t index = arguments.size();
        NamedArgument& named = arguments.emplace_back(takeNamedArgument(scope, isKeyword));
        if (!isKeyword && line.isDeclared && index < declared->second.size())
          named.name = declared->second[index];
      });
    });
    const std::optional<uint32_t> operands = takeLineEnd(call, line);
    for (size_t i = 0; i < call.arguments().size(); ++i) {
      if (const auto* subgraph = call.arguments()[i].argument.as<Subgraph>())
        takeSubgraph(scope, *subgraph, line.arguments[i], depth + 1);
    }
    for (const auto& result : call.results()) define(scope, *result);
    line.isStale =
        line.isIntact && operands != fingerprintOfOperands(call, [&](const Value& value) {
                           return source_.declarations.get(value).fingerprint;
                         });
    source_.lines[call] = std::move(line);
  }

  /// `isKeyword` says whether the one before had a keyword, and then whether this one has.
  NamedArgument takeNamedArgument(const Scope& scope, bool& isKeyword) {
    NamedArgument named;
    const Place start = cursor_.place();
    const auto takeAnyLabel = [&] {
      return cursor_.peek() == '%' ? takeLabel(cursor_) : std::string(cursor_.takeWord());
    };
    if (std::string label = takeAnyLabel(); cursor_.place() != start && cursor_.take("=")) {
      named.name = std::move(label);
      isKeyword = true;
    } else if (isKeyword) {
      throw cursor_.error(start, "an argument without a keyword follows one that has one");
    } else {
      cursor_.moveTo(start);
    }
    named.passed = usuallyPassed(isKeyword, program().origin);

    // A bare name that is no value's may be that of a graph below, as `inspect --graph` prints it.
    const Place value = cursor_.place();
    const bool isMarked = cursor_.take("@");
    const std::string name = isMarked ? takeLabel(cursor_) : std::string(cursor_.takeWord());
    if (isMarked || (isIdentifier(name) && !literalNamed(name) && lookUp(scope, name) == nullptr &&
                     (cursor_.peek() == ',' || cursor_.peek() == ')'))) {
      named.argument = {Subgraph{name, std::make_shared<Graph>(scope.graph.ids())}};
      return named;
    }
    cursor_.moveTo(value);
    named.argument = takeOperand(scope);
    return named;
  }

  /// Applies the note that the line's tag leads to, and returns its fingerprint of the operands.
  std::optional<uint32_t> takeLineEnd(Node& call, Line& line) {
    const std::string fingerprint = fmt::format("{:08x}", fingerprintOf(cursor_.since(line.start)));
    line.isUnchecked = cursor_.takeWord("unchecked");
    const std::string_view tag = cursor_.take("!") ? takeTag(cursor_) : "";
    cursor_.expectLineEnd();
    const auto found = tag.empty() ? appendix_.notes.end() : appendix_.notes.find(tag);
    if (found == appendix_.notes.end()) return std::nullopt;
    Appendix::Note& note = found->second;
    const auto isTyped = [&](const auto& result) {
      return source_.declarations.get(*result).type.has_value();
    };
    line.isIntact = tag.starts_with(fingerprint) && std::ranges::all_of(call.results(), isTyped) &&
                    !std::exchange(note.isTakenIntact, true);
    if (line.isIntact || !std::exchange(note.isTakenEdited, true))
      cursor_.blaming(note.place, [&] { applyNote(note.json, call, line.isIntact); });
    return note.operands;
  }

  void takeSubgraph(const Scope& outer, const Subgraph& subgraph, Place mention, int depth) {
    if (!nextStatement() || cursor_.peekKeyword() != "graph")
      throw undefined(outer, subgraph.name, mention);
    const Place start = cursor_.place();
    if (depth > limits::kTextNesting)
      throw cursor_.error(start, "graphs nest deeper than the limit");
    cursor_.takeWord();
    if (takeLabel(cursor_) != subgraph.name) {
      throw cursor_.error(mention,
                          fmt::format("'{}' is neither a value nor the next graph", subgraph.name),
                          "graphs follow their call in the order of its arguments");
    }
    Scope scope{*subgraph.graph};
    cursor_.expect("(");
    cursor_.takeList(")", [&] { define(scope, scope.graph.addInput(takeDeclaration(scope))); });
    const Passthrough note = takeExtras(cursor_);
    cursor_.blaming(start, [&] { applyNote(note, scope.graph, program()); });
    cursor_.expectLineEnd();
    takeBody(scope, depth);
  }

  void takeReturn(const Scope& scope) {
    Line line{cursor_.place()};
    cursor_.takeWord();
    scope.graph.exit().editArguments([&](std::vector<NamedArgument>& outputs) {
      while (!cursor_.isAtLineEnd()) {
        const Place start = line.arguments.emplace_back(cursor_.place());
        outputs.push_back({"", takeOperand(scope)});
        if (outputs.back().argument.as<OpaqueArgument>() != nullptr)
          throw cursor_.error(start, "a graph cannot return this");
        if (&scope == top_) program().outputSpecs.push_back(takeRole());
        if (!cursor_.take(",")) cursor_.expectLineEnd();
      }
    });
    source_.lines[scope.graph.exit()] = std::move(line);
  }

  OutputSpec takeRole() {
    OutputSpec spec;
    if (!cursor_.take("(")) return spec;
    const Place start = cursor_.place();
    const std::string_view word = cursor_.takeWord();
    const std::optional<OutputKind> kind = memberNamed(word, OutputKind::UserInputGradient);
    if (!kind) {
      throw cursor_.error(start, fmt::format("'{}' is no kind of output", word),
                          suggest(word, namesUpTo(OutputKind::UserInputGradient)));
    }
    spec.kind = *kind;
    if (spec.kind >= OutputKind::BufferMutation) spec.target = takePath(cursor_);
    spec.passthrough = takeExtras(cursor_);
    cursor_.expect(")");
    return spec;
  }

  /// The values that preserved call signatures name. A module without a line loses its signature.
  void takeModules(const Scope& top) {
    std::vector<ModuleCall>& calls = program().moduleCalls;
    auto next = calls.begin();
    const auto skipTo = [&](auto end) {
      for (; next != end; ++next) next->hasSignature &= next->fqn.empty();
    };
    while (nextStatement()) {
      const Place start = cursor_.place();
      if (!cursor_.takeWord("module"))
        throw cursor_.expected("no more lines", "the graph ends at its first `return`");
      const std::string fqn = cursor_.takeString();
      skipTo(std::find_if(next, calls.end(), [&](const ModuleCall& call) {
        return call.hasSignature && call.fqn == fqn;
      }));
      if (next == calls.end())
        throw cursor_.error(start,
                            fmt::format("the program preserves no further call of '{}'", fqn));
      next->inputs = takePinned(top);
      cursor_.expect("->");
      (next++)->outputs = takePinned(top);
      cursor_.expectLineEnd();
    }
    skipTo(calls.end());
  }

  std::vector<Argument> takePinned(const Scope& top) {
    std::vector<Argument> arguments;
    cursor_.expect("(");
    cursor_.takeList(")", [&] {
      const Place start = cursor_.place();
      if (!classify(arguments.emplace_back(takeOperand(top))))
        throw cursor_.error(start, "a program cannot hold this list");
      for (Value* value : valuesIn(arguments.back())) value->pin();
    });
    return arguments;
  }

  Parsed parsed_;
  Cursor cursor_;
  const std::function<Backend&()>& backend_;
  Sizes sizes_;
  Appendix appendix_;
  SourceMap source_;
  Scope* top_ = nullptr;
  uint32_t userInputs_ = 0;
};

}  // namespace

bool startsLikeText(std::string_view start) {
  const std::string content = toUtf8(std::string(start));
  Cursor cursor(content, "");
  cursor.skipEmptyLines();
  const std::string_view keyword = cursor.peekKeyword();
  return memberNamed(keyword, InputKind::User) ||
         isOneOf(keyword, {"pt2opt", "symbol", "range", "operator"});
}

Parsed parse(std::string_view content, const std::string& path,
             const std::function<Backend&()>& backend) {
  const std::string lines = replaceAll(replaceAll(content, "\r\n", "\n"), "\r", "\n");
  return Parser(lines, path, backend).parse();
}

}  // namespace pt2opt::text
