// Turns the lines of a text into a graph. It knows the grammar, and leaves what calls mean to the
// checker.

#include <fmt/format.h>

#include <algorithm>

#include "infer/arguments.h"
#include "ir/mutation.h"
#include "support/encoding.h"
#include "support/text.h"
#include "text/appendix.h"
#include "text/checker.h"
#include "text/signature.h"
#include "text/text.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

using Line = SourceMap::Line;

class Parser {
 public:
  Parser(std::string_view content, const std::string& path,
         const std::function<Backend&()>& backend)
      : cursor_(content, path),
        backend_(backend),
        sizes_(program()),
        appendix_(cursor_, program(), sizes_),
        endsInReturn_(content.substr(content.rfind('\n') + 1).starts_with("return")) {}

  Parsed parse() {
    cursor_.moveTo(0);
    Scope top(program().graph(), cursor_, sizes_, source_);
    takeBody(top, 0);
    takeModules(cursor_, top, program().moduleCalls, [&] { return nextStatement(); });
    if (hasTags_ && !appendix_.userInputs) noteLossOfNotes();
    parsed_.manifest = appendix_.manifest;
    parsed_.hasNewInputs = appendix_.userInputs != userInputs_;
    source_.isEdited = appendix_.isEdited;
    check(parsed_, source_, cursor_, backend_);
    return std::move(parsed_);
  }

 private:
  Program& program() { return parsed_.program; }

  /// pt2opt ends each text with tags in a `program` line, so this one was cut short or copied in
  /// part. Only the `return` line can be cut in the middle and still make sense.
  void noteLossOfNotes() {
    if (endsInReturn_) {
      throw cursor_.error(source_.lines.get(program().graph().exit()).start,
                          "the text is cut short: it ends in this line, and its tags have no notes",
                          "copy it again; if the line is whole, end it with a line break");
    }
    parsed_.warnings.push_back(
        cursor_.path() +
        ": its lines have tags, but the notes at its end are missing, and with them how the "
        "program is called; it may have been cut short");
  }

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
      if (keyword == "return") return takeReturn(scope, depth == 0);
      const std::optional<InputKind> kind = inputKindNamed(keyword);
      if (kind && depth == 0) {
        cursor_.takeWord();
        const Value& input = takeInput(*kind, cursor_, scope, parsed_.tensors, backend_);
        if (kind == InputKind::User)
          userInputs_ = fingerprintWith(userInputs_, scope.declarationOf(input).fingerprint);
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
    std::vector<std::string> keywords = inputKeywords();
    keywords.insert(keywords.end(), {"return", "range", "symbol", "operator", "graph"});
    const std::vector<std::string> near = nearest(keyword, keywords, 1);
    return cursor_.error(start, fmt::format("no statement starts with '{}'", keyword),
                         near.empty() ? "a call reads `y = aten.relu(x)`" : suggest(keyword, near));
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
        const Value& result = *values.emplace_back(scope.takeDeclaration());
        const std::optional<Place> type = source_.declarations.get(result).type;
        if (type && std::holds_alternative<Literal>(result.type()))
          throw cursor_.error(*type, "this is no type for a result",
                              "write one such as float32[2, 3] or int(s0)");
      };
      const Return::Form form = cursor_.takeWord("None") ? Return::Form::Absent
                                : cursor_.take("[")      ? Return::Form::List
                                                         : Return::Form::Single;
      if (form == Return::Form::List) cursor_.takeList("]", takeResult);
      if (form == Return::Form::Single) takeResult();
      mutate(call).addReturn(form, std::move(values));
    } while (cursor_.take(","));
    cursor_.expect("=");
  }

  void takeCall(Scope& scope, int depth) {
    Node& call = mutate(scope.graph()).append();
    Line line{cursor_.place()};
    if (hasResults()) takeResults(scope, call);
    line.op = cursor_.place();
    mutate(call).setTarget(takeTarget(cursor_, program()));
    const auto declared = appendix_.operators.find(call.target());
    line.isDeclared = declared != appendix_.operators.end();
    cursor_.expect("(");
    mutate(call).editArguments([&](std::vector<NamedArgument>& arguments) {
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
    for (const auto& result : call.results()) scope.define(*result);
    line.isStale =
        line.isIntact && operands != fingerprintOfOperands(call, [&](const Value& value) {
                           return source_.declarations.get(value).fingerprint;
                         });
    source_.lines[call] = std::move(line);
  }

  /// On entry, `isKeyword` says whether the previous argument had a keyword. On return, it says
  /// whether this one has.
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
    if (isMarked || (isIdentifier(name) && !literalNamed(name) && scope.lookUp(name) == nullptr &&
                     (cursor_.peek() == ',' || cursor_.peek() == ')'))) {
      named.argument = {Subgraph{name, std::make_shared<Graph>(scope.graph().ids())}};
      return named;
    }
    cursor_.moveTo(value);
    named.argument = scope.takeOperand();
    return named;
  }

  /// Reads `unchecked` and the tag, and applies the tag's note to the call. Returns the fingerprint
  /// of the operands that the note records; nothing if there is no note.
  std::optional<uint32_t> takeLineEnd(Node& call, Line& line) {
    const std::string fingerprint = fmt::format("{:08x}", fingerprintOf(cursor_.since(line.start)));
    line.isUnchecked = cursor_.takeWord("unchecked");
    const std::string_view tag = cursor_.take("!") ? takeTag(cursor_) : "";
    cursor_.expectLineEnd();
    hasTags_ |= !tag.empty();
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
    if (!nextStatement() || cursor_.peekKeyword() != "graph") {
      cursor_.moveTo(mention);
      if (!cursor_.take("@")) throw outer.undefined(subgraph.name, mention);
      throw cursor_.error(mention,
                          fmt::format("no graph '{}' follows for this argument", subgraph.name),
                          "each argument needs a graph of its own");
    }
    const Place start = cursor_.place();
    if (depth > limits::kTextNesting)
      throw cursor_.error(start, "graphs nest deeper than the limit");
    cursor_.takeWord();
    if (takeLabel(cursor_) != subgraph.name) {
      throw cursor_.error(mention,
                          fmt::format("'{}' is neither a value nor the next graph", subgraph.name),
                          "graphs follow their call in the order of its arguments");
    }
    Scope scope(*subgraph.graph, outer);
    cursor_.expect("(");
    cursor_.takeList(
        ")", [&] { scope.define(mutate(scope.graph()).addInput(scope.takeDeclaration())); });
    const Passthrough note = takeExtras(cursor_);
    cursor_.blaming(start, [&] { applyNote(note, scope.graph(), program()); });
    cursor_.expectLineEnd();
    takeBody(scope, depth);
  }

  void takeReturn(const Scope& scope, bool isTop) {
    Line line{cursor_.place()};
    cursor_.takeWord();
    mutate(scope.graph().exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
      while (!cursor_.isAtLineEnd()) {
        const Place start = line.arguments.emplace_back(cursor_.place());
        outputs.push_back({"", scope.takeOperand()});
        if (outputs.back().argument.as<OpaqueArgument>() != nullptr)
          throw cursor_.error(start, "a graph cannot return this");
        if (isTop) program().outputSpecs.push_back(takeRole(cursor_));
        if (!cursor_.take(",")) cursor_.expectLineEnd();
      }
    });
    source_.lines[scope.graph().exit()] = std::move(line);
  }

  Parsed parsed_;
  Cursor cursor_;
  const std::function<Backend&()>& backend_;
  Sizes sizes_;
  Appendix appendix_;
  bool endsInReturn_;
  bool hasTags_ = false;
  SourceMap source_;
  uint32_t userInputs_ = appendix_.symbolLines;
};

}  // namespace

bool startsLikeText(std::string_view start) {
  const std::string content = decodeByMark(std::string(start));
  Cursor cursor(content, "");
  cursor.skipEmptyLines();
  const std::string_view keyword = cursor.peekKeyword();
  return inputKindNamed(keyword) || isOneOf(keyword, {"pt2opt", "symbol", "range", "operator"});
}

Parsed parse(std::string_view content, const std::string& path,
             const std::function<Backend&()>& backend) {
  const std::string lines = replaceAll(replaceAll(content, "\r\n", "\n"), "\r", "\n");
  return Parser(lines, path, backend).parse();
}

}  // namespace pt2opt::text
