#include "match/expression_parser.h"

#include <fmt/format.h>

#include <algorithm>

#include "match/functions.h"
#include "support/text.h"
#include "text/words.h"

namespace pt2opt::match {
namespace {

using Kind = Expression::Kind;

Expression callOf(std::string_view function, std::vector<Expression> operands) {
  return {.kind = Kind::Call, .function = std::string(function), .operands = std::move(operands)};
}

/// Recursive descent with Python's precedence: one method for each level, from `or` down to a leaf.
class ExpressionParser {
 public:
  ExpressionParser(text::Cursor& cursor, SlotOf slotOf) : cursor_(cursor), slotOf_(slotOf) {}

  Expression takeOr() { return takeChain({"or"}, &ExpressionParser::takeAnd); }

  Expression takeTemplate() {
    grow();
    if (cursor_.take("[")) return takeList(&ExpressionParser::takeTemplate);
    return cursor_.takeWord("_") ? Expression{Kind::Anything} : takeLeaf();
  }

 private:
  using Step = Expression (ExpressionParser::*)();

  /// Counts one more part of the expression. Parsing and evaluating recurse, so there is a limit.
  void grow() {
    if (++parts_ > limits::kRuleParts)
      throw cursor_.error(cursor_.place(), "the expression is larger than the limit");
  }

  std::string_view takeOneOf(std::initializer_list<std::string_view> signs) {
    const auto* taken = std::ranges::find_if(signs, [&](std::string_view sign) {
      return isInWord(sign.front()) ? cursor_.takeWord(sign) : cursor_.take(sign);
    });
    return taken != signs.end() ? *taken : "";
  }

  Expression takeChain(std::initializer_list<std::string_view> signs, Step takeOperand) {
    Expression left = (this->*takeOperand)();
    for (std::string_view sign; !(sign = takeOneOf(signs)).empty();)
      left = callOf(sign, {std::move(left), (this->*takeOperand)()});
    return left;
  }

  Expression takeAnd() { return takeChain({"and"}, &ExpressionParser::takeNot); }

  Expression takeNot() {
    grow();
    return cursor_.takeWord("not") ? callOf("not", {takeNot()}) : takeComparison();
  }

  Expression takeComparison() {
    Expression left = takeSum();
    const std::string_view sign = takeOneOf({"==", "!=", "<=", ">=", "<", ">", "in"});
    return sign.empty() ? left : callOf(sign, {std::move(left), takeSum()});
  }

  Expression takeSum() { return takeChain({"+", "-"}, &ExpressionParser::takeProduct); }
  Expression takeProduct() {
    return takeChain({"*", "//", "/", "%"}, &ExpressionParser::takeSigned);
  }

  Expression takeSigned() {
    grow();
    const text::Place start = cursor_.place();
    // A minus is part of a literal, except before a power: `-2 ** 2` is -4, as in Python.
    const bool negates =
        cursor_.peek() == '-' && (!text::takeLiteral(cursor_) || cursor_.take("**"));
    cursor_.moveTo(start);
    if (negates && cursor_.take("-")) return callOf("*", {{.literal = int64_t{-1}}, takeSigned()});
    Expression base = takeIndexed();
    return cursor_.take("**") ? callOf("**", {std::move(base), takeSigned()}) : base;
  }

  Expression takeIndexed() {
    Expression whole = takePrimary();
    while (cursor_.take("[")) {
      grow();
      const auto takeLimit = [&](char after) {
        return cursor_.peek() == after ? Expression() : takeOr();
      };
      Expression first = takeLimit(':');
      whole = cursor_.take(":")
                  ? callOf("[:]", {std::move(whole), std::move(first), takeLimit(']')})
                  : callOf("[]", {std::move(whole), std::move(first)});
      cursor_.expect("]");
    }
    return whole;
  }

  Expression takePrimary() {
    if (cursor_.take("[")) return takeList(&ExpressionParser::takeOr);
    if (!isAtComplexNumber() && cursor_.take("(")) {
      Expression inner = takeOr();
      cursor_.expect(")");
      return inner;
    }
    const text::Place start = cursor_.place();
    const std::string_view word = cursor_.takeWord();
    // `device("npu")` is a literal, and no function takes a string.
    if (text::isIdentifier(word) && cursor_.takeAdjacent("(") && cursor_.peek() != '"')
      return takeFunction(word, start);
    cursor_.moveTo(start);
    return takeLeaf();
  }

  bool isAtComplexNumber() {
    const text::Place start = cursor_.place();
    const auto isInNumber = [](char letter) {
      return isDigit(letter) || contains("+-.eE", {&letter, 1});
    };
    const bool is =
        cursor_.take("(") && !cursor_.takeWhile(isInNumber).empty() && cursor_.takeAdjacent("j");
    cursor_.moveTo(start);
    return is;
  }

  Expression takeFunction(std::string_view name, text::Place start) {
    const std::optional<size_t> arity = arityOf(name);
    if (!arity) {
      throw cursor_.error(start, fmt::format("there is no function '{}'", name),
                          suggest(name, functionNames()));
    }
    Expression call = callOf(name, {});
    cursor_.takeList(")", [&] { call.operands.push_back(takeOr()); });
    if (call.operands.size() != *arity)
      throw cursor_.error(start, fmt::format("{} takes {}", name, counted(*arity, "argument")));
    return call;
  }

  Expression takeList(Step takeItem) {
    Expression list{Kind::List};
    cursor_.takeList("]", [&] { list.operands.push_back((this->*takeItem)()); });
    return list;
  }

  Expression takeLeaf() {
    const text::Place start = cursor_.place();
    if (std::optional<Literal> literal = text::takeLiteral(cursor_))
      return {.literal = std::move(*literal)};
    const std::string name(cursor_.takeWord());
    if (!text::isIdentifier(name)) {
      cursor_.moveTo(start);
      throw cursor_.expected("a name, a literal or a list",
                             cursor_.peek() == '\'' ? "a string stands in double quotes" : "");
    }
    if (cursor_.takeAdjacent("."))
      throw cursor_.error(start, "calls do not nest", "give this one a line of its own");
    return {.kind = Kind::Name, .slot = slotOf_(name, start)};
  }

  text::Cursor& cursor_;
  SlotOf slotOf_;
  size_t parts_ = 0;
};

}  // namespace

Expression takeExpression(text::Cursor& cursor, SlotOf slotOf) {
  return ExpressionParser(cursor, slotOf).takeOr();
}

Expression takeTemplate(text::Cursor& cursor, SlotOf slotOf) {
  return ExpressionParser(cursor, slotOf).takeTemplate();
}

}  // namespace pt2opt::match
