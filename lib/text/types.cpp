#include "text/types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/encoding/json_writer.h"
#include "ir/symbolic/algebra.h"
#include "support/limits.h"
#include "support/text.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

/// In the order of ScalarType::Kind.
constexpr auto kScalarWords = std::to_array<std::string_view>({"int", "float", "bool"});

bool usuallyRequiresGrad(const TensorType& type, bool isParameter) {
  return isParameter && isInexact(type.dtype);
}

std::vector<SymInt> usualStrides(const TensorType& type) {
  return type.layout == Layout::Strided ? rowMajorStrides(type.sizes) : std::vector<SymInt>();
}

bool isSpeltAlike(const SymInt& a, const SymInt& b) {
  return a.expr && b.expr ? a.expr->text == b.expr->text && a.expr->hint == b.expr->hint : a == b;
}

std::string spellNumber(const SymInt& number, Sizes& sizes) {
  return number.expr ? sizes.spell(*number.expr) : std::to_string(number.value);
}

std::string spellNumbers(const std::vector<SymInt>& numbers, Sizes& sizes) {
  std::vector<std::string> spelt;
  for (const SymInt& number : numbers) spelt.push_back(spellNumber(number, sizes));
  return "[" + join(spelt, ", ") + "]";
}

std::string spellTensor(const TensorType& type, bool isParameter, Sizes& sizes) {
  std::string spelt = nameOf(type.dtype) + spellNumbers(type.sizes, sizes);
  if (type.device != Device()) spelt += "@" + spell(type.device);
  if (type.layout != Layout::Strided) spelt += " " + spell(type.layout);
  if (!std::ranges::equal(type.strides, usualStrides(type), isSpeltAlike))
    spelt += " strides " + spellNumbers(type.strides, sizes);
  if (!type.offset.is(0)) spelt += " offset(" + spellNumber(type.offset, sizes) + ")";
  if (type.requiresGrad != usuallyRequiresGrad(type, isParameter))
    spelt += type.requiresGrad ? " requires_grad" : " no_grad";
  return spelt + spellExtras(type.passthrough);
}

/// Takes a number if it is a whole size, and not the start of an expression such as `2*s0`. Else it
/// returns nothing, with the cursor where it was.
std::optional<Literal> takeLoneNumber(Cursor& cursor) {
  const Place start = cursor.place();
  std::optional<Literal> number = cursor.peek() == '(' ? std::nullopt : takeLiteral(cursor);
  if (const char next = cursor.peek(); number && toReal(*number) && contains(",])", {&next, 1}))
    return number;
  cursor.moveTo(start);
  return std::nullopt;
}

SymInt takeNumber(Cursor& cursor, Sizes& sizes) {
  const Place start = cursor.place();
  std::optional<Literal> number = takeLoneNumber(cursor);
  if (!number) {
    const std::shared_ptr<const SymExpr> expr = sizes.take(cursor);
    if (!expr->parsed().symbols.empty() || cursor.since(start).starts_with("sympy("))
      return {0, expr};
    number = expr->hint;
  }
  const auto* integer = std::get_if<int64_t>(&*number);
  if (integer != nullptr && *integer >= 0) return {*integer};
  throw cursor.error(start, "a size has to be a whole number, and not negative",
                     "for a dynamic size, write a symbol such as s0");
}

std::vector<SymInt> takeNumbers(Cursor& cursor, Sizes& sizes) {
  std::vector<SymInt> numbers;
  cursor.expect("[");
  cursor.takeList("]", [&] {
    if (numbers.size() == limits::kTensorRank)
      throw cursor.error(cursor.place(), "the tensor has too many dimensions");
    numbers.push_back(takeNumber(cursor, sizes));
  });
  return numbers;
}

/// The literal at the cursor if it is a `Kind`; else nothing, with the cursor where it was.
template <class Kind>
std::optional<Kind> takeLiteralOf(Cursor& cursor) {
  const Place start = cursor.place();
  const std::optional<Literal> literal =
      isInWord(cursor.peek()) ? takeLiteral(cursor) : std::nullopt;
  if (literal && std::holds_alternative<Kind>(*literal)) return std::get<Kind>(*literal);
  cursor.moveTo(start);
  return std::nullopt;
}

TensorType takeTensor(Cursor& cursor, DType dtype, bool isParameter, Sizes& sizes) {
  TensorType type{.dtype = dtype, .sizes = takeNumbers(cursor, sizes)};
  if (cursor.take("@")) {
    const std::optional<Device> device = takeLiteralOf<Device>(cursor);
    if (!device) throw cursor.expected("a device, such as cuda:0");
    type.device = *device;
  }
  type.layout = takeLiteralOf<Layout>(cursor).value_or(Layout::Strided);
  const Place strides = cursor.place();
  type.strides = cursor.takeWord("strides") ? takeNumbers(cursor, sizes) : usualStrides(type);
  if (type.layout == Layout::Strided && type.strides.size() != type.sizes.size()) {
    throw cursor.error(strides,
                       fmt::format("the tensor has {} but {}", counted(type.sizes.size(), "size"),
                                   counted(type.strides.size(), "stride")));
  }
  if (cursor.take("offset(")) {
    type.offset = takeNumber(cursor, sizes);
    cursor.expect(")");
  }
  type.requiresGrad = cursor.takeWord("requires_grad") ||
                      (!cursor.takeWord("no_grad") && usuallyRequiresGrad(type, isParameter));
  type.passthrough = takeExtras(cursor);
  return type;
}

}  // namespace

std::string spellType(const Type& type, bool isParameter, Sizes& sizes) {
  return std::visit(
      Overloaded{
          [](const Literal& literal) { return spell(literal); },
          [](const ObjectType& object) { return "object(" + quoteJson(object.className) + ")"; },
          [&](const TensorType& tensor) { return spellTensor(tensor, isParameter, sizes); },
          [&](const ScalarType& scalar) {
            return fmt::format("{}({})", kScalarWords.at(static_cast<size_t>(scalar.kind)),
                               scalar.expr ? sizes.spell(*scalar.expr) : spell(scalar.value));
          },
      },
      type);
}

Type takeType(Cursor& cursor, bool isParameter, Sizes& sizes) {
  const Place start = cursor.place();
  const std::string_view word = cursor.takeWord();
  const auto* scalarWord = std::ranges::find(kScalarWords, word);
  if ((scalarWord != kScalarWords.end() || word == "object") && cursor.take("(")) {
    Type type;
    const auto kind = static_cast<ScalarType::Kind>(scalarWord - kScalarWords.begin());
    if (word == "object")
      type = ObjectType{cursor.takeString()};
    else if (const std::optional<Literal> known = takeLoneNumber(cursor))
      type = ScalarType{kind, nullptr, *known};
    else
      type = ScalarType{kind, sizes.take(cursor)};
    cursor.expect(")");
    return type;
  }
  cursor.moveTo(start);
  const std::optional<Literal> literal = takeLiteral(cursor);
  if (!literal && !word.empty()) {
    throw cursor.error(start, fmt::format("'{}' is no dtype", word),
                       word == "float" ? "did you mean 'float32'?" : suggest(word, dtypeNames()));
  }
  if (!literal) throw cursor.expected("a type, such as float32[2, 3]");
  const auto* dtype = std::get_if<DType>(&*literal);
  if (dtype != nullptr && cursor.peek() == '[')
    return takeTensor(cursor, *dtype, isParameter, sizes);
  return *literal;
}

}  // namespace pt2opt::text
