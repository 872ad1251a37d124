#include "text/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "eval/python_math.h"
#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "io/schema/passthrough.h"
#include "support/text.h"

namespace pt2opt::text {
namespace {

/// PyTorch numbers its dtypes, layouts and memory formats below this.
constexpr int kCodes = 64;

bool isDottedWords(std::string_view text) {
  return std::ranges::all_of(split(text, '.'), [](std::string_view word) {
    return !word.empty() && std::ranges::all_of(word, isInWord);
  });
}

/// PyTorch turns a graph into Python source, where these cannot name a variable.
bool isTakenByPython(std::string_view word) {
  return isOneOf(
      word, {"and",    "as",    "assert", "async",    "await",  "break",   "class",    "continue",
             "def",    "del",   "elif",   "else",     "except", "finally", "for",      "from",
             "global", "if",    "import", "in",       "is",     "lambda",  "nonlocal", "not",
             "or",     "pass",  "raise",  "return",   "try",    "while",   "with",     "yield",
             "self",   "torch", "pytree", "fx_pytree"});
}

bool isPlainName(std::string_view word) {
  return isIdentifier(word) && !isTakenByPython(word) && !literalNamed(word);
}

/// The number in a word such as "dtype99", which is how a code without a name is written.
std::optional<int> codeAfter(std::string_view prefix, std::string_view word) {
  const auto code =
      word.starts_with(prefix) ? parseInteger(word.substr(prefix.size())) : std::nullopt;
  return code && *code <= INT32_MAX ? std::optional(static_cast<int>(*code)) : std::nullopt;
}

std::optional<Literal> takeNumber(Cursor& cursor) {
  const Place start = cursor.place();
  const bool hasPlus = cursor.takeAdjacent("+");
  const bool hasSign = hasPlus || cursor.takeAdjacent("-");
  // Without a sign these two are words, and could be the start of a name.
  if (!hasSign || (!cursor.takeAdjacent("inf") && !cursor.takeAdjacent("nan"))) {
    if (cursor.takeWhile([](char letter) { return isDigit(letter) || letter == '.'; }).empty()) {
      cursor.moveTo(start);
      return std::nullopt;
    }
    if (cursor.takeAdjacent("e") || cursor.takeAdjacent("E")) {
      if (!cursor.takeAdjacent("-")) cursor.takeAdjacent("+");
      cursor.takeWhile(&isDigit);
    }
  }
  const std::string_view digits = cursor.since(start + (hasPlus ? 1 : 0));
  if (const std::optional<int64_t> integer = parseInteger(digits)) return *integer;
  const std::string_view magnitude = cursor.since(start + (hasSign ? 1 : 0));
  if (magnitude.front() != '0' && std::ranges::all_of(magnitude, isDigit))
    return WideInteger{std::string(digits)};
  if (const std::optional<double> real = parseReal(digits)) return *real;
  throw cursor.error(start, "this is no number that a float can hold");
}

/// One part of a complex number, where "-0" keeps its sign.
double takePart(Cursor& cursor) {
  const Place start = cursor.place();
  std::optional<Literal> number = takeNumber(cursor);
  if (!number) number = literalNamed(cursor.takeWord());
  if (!number || !toReal(*number))
    throw cursor.error(start, "expected a complex number, such as (1+2j)", "a list stands in []");
  return cursor.since(start) == "-0" ? -0.0 : *toReal(*number);
}

Complex takeComplex(Cursor& cursor) {
  const Complex number{takePart(cursor), takePart(cursor)};
  cursor.expect("j");
  cursor.expect(")");
  return number;
}

/// What follows `device(`.
Device takeAnyDevice(Cursor& cursor) {
  Device device{cursor.takeString()};
  if (cursor.take(",")) device.index = takeInteger(cursor);
  cursor.expect(")");
  return device;
}

/// The target that an operator as written, such as `aten.relu`, stands for in this program's
/// dialect.
std::string targetOf(std::string_view op, const Program& program) {
  const std::string_view prefix = "torch.ops.";
  const bool isSpeltOut = op.starts_with(prefix);
  if (isSpeltOut) op.remove_prefix(prefix.size());
  if (op.starts_with("higher_order.")) return fmt::format("{}{}", prefix, op);
  const std::string_view space = op.substr(0, op.find('.'));
  if (!isSpeltOut && (isPythonMath(op) || isOneOf(space, {"torch", "executorch"})))
    return std::string(op);
  const std::string whole = std::string(op) + (std::ranges::count(op, '.') == 1 ? ".default" : "");
  return isSpeltOut ? std::string(prefix) + whole : program.targetFor(whole);
}

}  // namespace

bool isIdentifier(std::string_view word) {
  return !word.empty() && !isDigit(word.front()) && std::ranges::all_of(word, isInWord);
}

std::string spellName(std::string_view name) {
  return isPlainName(name) ? std::string(name) : "%" + quoteJson(name);
}

std::string takeName(Cursor& cursor) {
  const Place start = cursor.place();
  const bool isQuoted = cursor.peek() == '%';
  std::string name = takeLabel(cursor);
  if (isQuoted || isPlainName(name)) return name;
  throw cursor.error(start, fmt::format("'{}' is reserved, and cannot name a value", name),
                     fmt::format("call it '{}_1'", name));
}

std::string spellLabel(std::string_view label) {
  return isIdentifier(label) ? std::string(label) : "%" + quoteJson(label);
}

std::string takeLabel(Cursor& cursor) {
  if (cursor.take("%")) return cursor.takeString();
  if (!isInWord(cursor.peek()) || isDigit(cursor.peek())) throw cursor.expected("a name");
  return std::string(cursor.takeWord());
}

std::string spellPath(std::string_view path) {
  return isDottedWords(path) && !isDigit(path.front()) && path != "with" ? std::string(path)
                                                                         : quoteJson(path);
}

std::string takePath(Cursor& cursor) {
  return isInWord(cursor.peek()) ? std::string(cursor.takeDottedWords()) : cursor.takeString();
}

std::string spell(const Literal& literal) {
  if (const auto* string = std::get_if<std::string>(&literal)) return quoteJson(*string);
  const auto* device = std::get_if<Device>(&literal);
  if (device == nullptr || literalNamed(device->type) == Literal(Device{device->type}))
    return toString(literal);
  return fmt::format("device({}{})", quoteJson(device->type),
                     device->index ? fmt::format(", {}", *device->index) : "");
}

std::optional<Literal> takeLiteral(Cursor& cursor) {
  const Place start = cursor.place();
  if (cursor.peek() == '"') return cursor.takeString();
  if (cursor.take("(")) return takeComplex(cursor);
  if (cursor.take("device(")) return takeAnyDevice(cursor);
  if (std::optional<Literal> number = takeNumber(cursor)) return number;
  cursor.take("torch.");
  std::optional<Literal> named = literalNamed(cursor.takeWord());
  if (!named) cursor.moveTo(start);
  if (auto* device = named ? std::get_if<Device>(&*named) : nullptr;
      device != nullptr && cursor.takeAdjacent(":"))
    device->index = takeInteger(cursor);
  return named;
}

int64_t takeInteger(Cursor& cursor) {
  const Place start = cursor.place();
  const std::optional<Literal> number = takeNumber(cursor);
  if (number && std::holds_alternative<int64_t>(*number)) return std::get<int64_t>(*number);
  cursor.moveTo(start);
  throw cursor.expected("an integer");
}

std::optional<Literal> literalNamed(std::string_view word) {
  static const auto kWords = [] {
    using Limits = std::numeric_limits<double>;
    std::vector<Literal> literals = {None(), true, false, Limits::infinity(), Limits::quiet_NaN()};
    for (const char* type : {"cpu", "cuda", "meta", "mps", "xpu"})
      literals.emplace_back(Device{type});
    for (int code = 0; code < kCodes; ++code) {
      literals.insert(literals.end(), {static_cast<DType>(code), static_cast<Layout>(code),
                                       static_cast<MemoryFormat>(code)});
    }
    std::unordered_map<std::string, Literal> words;
    for (const Literal& literal : literals) words.emplace(toString(literal), literal);
    return words;
  }();
  if (const auto found = kWords.find(std::string(word)); found != kWords.end())
    return found->second;
  if (const auto code = codeAfter("dtype", word)) return static_cast<DType>(*code);
  if (const auto code = codeAfter("layout", word)) return static_cast<Layout>(*code);
  if (const auto code = codeAfter("memory_format", word)) return static_cast<MemoryFormat>(*code);
  return std::nullopt;
}

std::vector<std::string> dtypeNames() {
  std::vector<std::string> names;
  for (int code = 0; code < kCodes; ++code) {
    if (const auto dtype = static_cast<DType>(code); isKnown(dtype)) names.push_back(nameOf(dtype));
  }
  return names;
}

std::string spellTarget(const Node& call, const Program& program) {
  for (const std::string_view op :
       {call.family(), std::string_view(call.op()), std::string_view(call.target())}) {
    if (contains(op, ".") && spellPath(op) == op && targetOf(op, program) == call.target())
      return std::string(op);
  }
  return quoteJson(call.target());
}

std::string takeTarget(Cursor& cursor, const Program& program) {
  const Place start = cursor.place();
  if (cursor.peek() == '"') {
    std::string target = cursor.takeString();
    if (target.empty()) throw cursor.error(start, "the operator has no name");
    return target;
  }
  std::string op(cursor.takeDottedWords());
  if (cursor.takeAdjacent("::")) op.append(".").append(cursor.takeDottedWords());
  if (contains(op, ".")) return targetOf(op, program);
  cursor.moveTo(start);
  throw cursor.expected(
      "an operator", isIdentifier(op) ? fmt::format("write its namespace too: aten.{}", op) : "");
}

std::string spellExtras(const Passthrough& members) {
  return members.empty() ? "" : " with {" + members + "}";
}

Passthrough takeExtras(Cursor& cursor) {
  Passthrough members;
  if (!cursor.takeWord("with")) return members;
  const Place start = cursor.place();
  cursor.expect("{");
  cursor.takeList("}", [&] { cursor.takeBalanced(); });
  cursor.blaming(start, [&] {
    JsonDocument(std::string(cursor.since(start))).read([&](JsonValue& json) {
      members = readPassthrough(json);
    });
  });
  return members;
}

}  // namespace pt2opt::text
