// Both spellings of a symbolic expression are Python, so one parser reads them: `srepr` is the
// subset that has calls but no operators.

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ir/symbolic/term.h"
#include "support/limits.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = SymTerm::Kind;

struct Malformed {};

struct Operator {
  std::string_view token;
  std::string_view function;
  int precedence;
};

constexpr int kUnaryPrecedence = 8;

/// The precedences are Python's. The first match wins, so `<=` has to come before `<`.
constexpr auto kOperators = std::to_array<Operator>({
    {"or ", "Or", 1},
    {"and ", "And", 2},
    {"<=", "LessThan", 3},
    {">=", "GreaterThan", 3},
    {"<", "StrictLessThan", 3},
    {">", "StrictGreaterThan", 3},
    {"==", "Equality", 3},
    {"!=", "Unequality", 3},
    {"|", "Or", 4},
    {"&", "And", 5},
    {"+", "Add", 6},
    {"-", "Add", 6},
    {"**", "Pow", 9},
    {"*", "Mul", 7},
    {"//", "FloorDiv", 7},
    {"/", "Mul", 7},
    {"%", "Mod", 7},
});

SymTerm callOf(std::string_view function, SymTerm operand) {
  SymTerm call{Kind::Call, std::string(function)};
  call.operands.push_back(std::move(operand));
  return call;
}

SymTerm callOf(std::string_view function, SymTerm first, SymTerm second) {
  SymTerm call = callOf(function, std::move(first));
  call.operands.push_back(std::move(second));
  return call;
}

SymTerm negated(SymTerm term) {
  // As in sympy, `-2*a` has the factor -2.
  if (term.calls("Mul") && term.operands.front().kind == Kind::Integer) {
    term.operands.front() = negated(std::move(term.operands.front()));
    return term;
  }
  if (term.kind != Kind::Integer && term.kind != Kind::Real)
    return callOf("Mul", SymTerm::of(int64_t{-1}), std::move(term));
  term.text = term.text.starts_with('-') ? term.text.substr(1) : "-" + term.text;
  return term;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  SymTerm parse() {
    SymTerm term = expression(0, 0);
    if (skipBlanks(); !rest_.empty()) throw Malformed();
    return term;
  }

  Spelling spelling() const { return spelling_; }

 private:
  void skipBlanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(std::string_view token) {
    skipBlanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) throw Malformed();
  }

  std::string takeWhile(FunctionRef<bool(char)> belongs) {
    std::string taken(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Parses an expression up to the first operator whose precedence is `weakest` or lower.
  SymTerm expression(int weakest, int depth) {
    if (depth > limits::kNesting) throw Malformed();
    SymTerm left = operand(depth);
    while (true) {
      skipBlanks();
      const auto* op = std::ranges::find_if(
          kOperators, [&](const Operator& known) { return rest_.starts_with(known.token); });
      if (op == kOperators.end() || op->precedence <= weakest) return left;
      take(op->token);
      SymTerm right = expression(op->token == "**" ? kUnaryPrecedence : op->precedence, depth + 1);
      if (op->token == "-") right = negated(std::move(right));
      if (op->token == "/") right = callOf("Pow", std::move(right), SymTerm::of(int64_t{-1}));
      if (left.calls(op->function) && isOneOf(op->function, {"Add", "Mul", "And", "Or"})) {
        left.operands.push_back(std::move(right));
      } else {
        left = callOf(op->function, std::move(left), std::move(right));
        // A chain such as `a // b // c` deepens the tree without raising `depth`. It needs a limit
        // of its own, since all that walks the tree recurses.
        if (++chainLinks_ > 4 * limits::kNesting) throw Malformed();
      }
    }
  }

  SymTerm operand(int depth) {
    if (take("-")) return negated(expression(kUnaryPrecedence, depth + 1));
    if (take("~")) return callOf("Not", expression(kUnaryPrecedence, depth + 1));
    if (take("(")) {
      SymTerm inner = expression(0, depth + 1);
      // A pair is a case of a Piecewise.
      if (take(",")) inner = callOf("ExprCondPair", std::move(inner), expression(0, depth + 1));
      expect(")");
      return inner;
    }
    if (!rest_.empty() && isDigit(rest_.front())) return number();
    std::string name = takeWhile(&isInWord);
    if (name.empty()) throw Malformed();
    if (take("(")) return call(name, depth);
    if (isOneOf(name, {"True", "False"})) name = lowercase(name);
    const bool isWord = isOneOf(name, {"true", "false", "oo", "int_oo", "zoo", "nan", "pi", "E"});
    return {isWord ? Kind::Word : Kind::Symbol, std::move(name)};
  }

  SymTerm number() {
    char last = '\0';
    std::string digits = takeWhile([&](char letter) {
      const bool isSign = std::exchange(last, letter) == 'e' && (letter == '-' || letter == '+');
      return isSign || isDigit(letter) || letter == '.' || letter == 'e';
    });
    return {std::ranges::all_of(digits, isDigit) ? Kind::Integer : Kind::Real, std::move(digits)};
  }

  SymTerm call(const std::string& function, int depth) {
    if (isOneOf(function, {"Symbol", "Float"}) && take("'")) {
      spelling_ = Spelling::Srepr;
      SymTerm leaf{function == "Symbol" ? Kind::Symbol : Kind::Real,
                   takeWhile([](char letter) { return letter != '\''; })};
      expect("'");
      leaf.keywords = takeWhile([](char letter) { return letter != ')'; });
      expect(")");
      return leaf;
    }
    SymTerm term{Kind::Call, function == "Eq"   ? "Equality"
                             : function == "Ne" ? "Unequality"
                                                : function};
    do {
      term.operands.push_back(expression(0, depth + 1));
    } while (take(","));
    expect(")");
    if (function != "Integer") return term;
    spelling_ = Spelling::Srepr;
    if (term.operands.size() != 1 || term.operands[0].kind != Kind::Integer) throw Malformed();
    return std::move(term.operands[0]);
  }

  std::string_view rest_;
  Spelling spelling_ = Spelling::Infix;
  int chainLinks_ = 0;
};

}  // namespace

ParsedExpr parseExpr(std::string_view text) {
  ParsedExpr parsed{.text = std::string(text)};
  try {
    Parser parser(text);
    parsed.root = parser.parse();
    parsed.spelling = parser.spelling();
  } catch (const Malformed&) {
    parsed.root = {Kind::Unreadable, parsed.text};
  }
  std::unordered_set<std::string_view> seen;
  parsed.root.any([&](const SymTerm& term) {
    if (term.kind == Kind::Symbol && seen.insert(term.text).second)
      parsed.symbols.push_back(term.text);
    return false;
  });
  parsed.canonical = canonicalForm(parsed.root);
  return parsed;
}

}  // namespace pt2opt
