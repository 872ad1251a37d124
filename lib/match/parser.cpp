#include "match/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "match/expression_parser.h"
#include "support/text.h"
#include "text/words.h"

namespace pt2opt::match {
namespace {

using Kind = Expression::Kind;

void forEachNameIn(const std::vector<Expression>& several, FunctionRef<void(size_t)> visit) {
  for (const Expression& one : several) forEachName(one, visit);
}

}  // namespace

void Parser::parse() {
  if (cursor_.skipEmptyLines() && cursor_.takeWord("pt2opt")) takeVersion();
  while (cursor_.skipEmptyLines()) {
    if (cursor_.takeWord("rule")) {
      takeRule();
    } else if (cursor_.takeWord("pattern")) {
      takePattern();
    } else {
      throw cursor_.expected(
          "'rule' or 'pattern'",
          "a rule starts with a line such as `rule log1p` or `rule quick lossy`");
    }
  }
}

void Parser::takeVersion() {
  const text::Place start = cursor_.place();
  if (const int64_t version = text::takeInteger(cursor_); version != kVersion) {
    throw cursor_.error(
        start, fmt::format("the rules are of version {}, and this reads {}", version, kVersion),
        version > kVersion ? "use a newer pt2opt" : "");
  }
  cursor_.expectLineEnd();
}

void Parser::begin(Clause& clause) {
  clause_ = &clause;
  clause.position = here();
  slots_.clear();
}

std::string Parser::takeName(std::string_view what) {
  const text::Place start = cursor_.place();
  std::string name(cursor_.takeWord());
  if (text::isIdentifier(name) && !text::literalNamed(name)) return name;
  cursor_.moveTo(start);
  throw cursor_.expected(what);
}

/// Goes to the next line, and says whether it belongs to the same side of the same rule.
bool Parser::isInBlock() {
  if (!cursor_.skipEmptyLines() || cursor_.peek() == '=') return false;
  return !isOneOf(cursor_.peekKeyword(), {"rule", "pattern"});
}

void Parser::takeRule() {
  Rule rule;
  Clause& pattern = rule.pattern;
  begin(pattern);
  open_ = nullptr;
  pattern.name =
      cursor_.takeWhile([](char one) { return isInWord(one) || one == '-' || one == '.'; });
  if (pattern.name.empty()) throw cursor_.expected("the name of the rule");
  if (!ruleNames_.insert(pattern.name).second)
    throw cursor_.error(pattern.position.offset, "there is a rule of this name already");
  rule.isLossy = cursor_.takeWord("lossy");
  cursor_.expectLineEnd();
  takeBody();
  if (!cursor_.take("=>")) {
    throw cursor_.error(pattern.position.offset, "the rule has no replacement",
                        "a line with `=>` stands between the pattern and the replacement");
  }
  cursor_.expectLineEnd();
  takeReplacement(rule);
  checkAllLeadToResult();
  set_.rules_.push_back(std::move(rule));
}

void Parser::takePattern() {
  Clause clause;
  begin(clause);
  const std::string result = takeName("the name of the pattern's result");
  cursor_.expect("=");
  clause.name = takeName("the name of the pattern");
  std::vector<std::pair<std::string, text::Place>> parameters;
  cursor_.expect("(");
  cursor_.takeList(")", [&] {
    const text::Place place = cursor_.place();
    parameters.emplace_back(takeName("a name"), place);
  });
  cursor_.expectLineEnd();

  const auto fault = [&](const std::string& cause) {
    return cursor_.error(clause.position.offset, cause);
  };
  if (open_ == nullptr || open_->clauses.front().name != clause.name) {
    if (!patternNames_.insert(clause.name).second)
      throw fault("the spellings of a pattern have to follow each other");
    open_ = &set_.patterns_.emplace_back();
  } else if (open_->clauses.front().parameters.size() != parameters.size()) {
    throw fault("the spelling above has another number of parameters");
  }
  open_->mostLines = std::max(open_->mostLines, takeBody());
  clause.result = knownSlot(result, clause.position.offset);
  for (const auto& [name, place] : parameters) clause.parameters.push_back(knownSlot(name, place));
  checkAllLeadToResult();
  set_.byName_[clause.name] = open_;
  open_->clauses.push_back(std::move(clause));
}

size_t Parser::takeBody() {
  size_t size = 0;
  while (isInBlock()) {
    const text::Place start = cursor_.place();
    // `where = aten.where.self(...)` is a call, and `where (a or b)` is not.
    const std::string_view word = cursor_.takeWord();
    if (isOneOf(word, {"where", "let"}) && !contains("=:,", std::string(1, cursor_.peek()))) {
      takeCondition(word == "let");
    } else {
      cursor_.moveTo(start);
      const Line& line = clause_->lines.emplace_back(takeLine(Side::Pattern));
      size += line.pattern != nullptr ? line.pattern->mostLines : 0;
    }
    if (++size > limits::kRuleParts)
      throw cursor_.error(start, "the pattern is longer than the limit");
  }
  if (clause_->lines.empty())
    throw cursor_.error(clause_->position.offset, "there is no call to look for");
  checkOrder();
  return size;
}

void Parser::takeCondition(bool isLet) {
  Condition condition{here()};
  const text::Place start = cursor_.place();
  const auto skip = [](const std::string& /*name*/, text::Place /*place*/) { return size_t{0}; };
  // The target is skipped here and read last, so that the value cannot use the names it defines.
  if (isLet) {
    takeTemplate(cursor_, skip);
    cursor_.expect("=");
  }
  condition.value = takeExpression(
      cursor_, [&](const std::string& name, text::Place place) { return knownSlot(name, place); });
  condition.text = cursor_.since(start);
  condition.text.erase(condition.text.find_last_not_of(" \t") + 1);
  cursor_.expectLineEnd();
  if (isLet) {
    cursor_.moveTo(start);
    condition.target = takeTemplate(
        cursor_, [&](const std::string& name, text::Place /*place*/) { return anySlot(name); });
    cursor_.takeRestOfLine();
  }
  clause_->conditions.push_back(std::move(condition));
}

/// `y: float32[n, 3]` is short for `let float32 = dtype(y)` and `let [n, 3] = sizes(y)`.
void Parser::takeType(const Expression& result) {
  const Position position = here();
  const auto slotOf = [&](const std::string& name, text::Place /*place*/) { return anySlot(name); };
  const Expression dtype = takeTemplate(cursor_, slotOf);
  if (cursor_.peek() != '[') throw cursor_.expected("the sizes, as in float32[n, 3]");
  const Expression sizes = takeTemplate(cursor_, slotOf);
  const std::string text =
      fmt::format("{}: {}", clause_->names[result.slot], cursor_.since(position.offset));
  for (const auto& [function, target] : {std::pair{"dtype", dtype}, std::pair{"sizes", sizes}}) {
    clause_->conditions.push_back(
        {position, text, target, {.kind = Kind::Call, .function = function, .operands = {result}}});
  }
}

void Parser::takeReplacement(Rule& rule) {
  Clause& pattern = rule.pattern;
  const Line& last = pattern.lines.back();
  if (last.isAssignment())
    throw cursor_.error(last.position.offset, "the last line of a rule's pattern has to be a call");
  // The replacement cannot read the results that it replaces, so their names are free again.
  std::vector<size_t> replaced;
  forEachNameIn(last.results, [&](size_t slot) {
    replaced.push_back(slot);
    slots_.erase(pattern.names[slot]);
  });
  while (isInBlock()) {
    if (rule.replacement.size() == limits::kRuleParts)
      throw cursor_.error(cursor_.place(), "the replacement is longer than the limit");
    rule.replacement.push_back(takeLine(Side::Replacement));
  }
  for (const size_t slot : replaced) {
    if (const auto defined = slots_.find(pattern.names[slot]); defined != slots_.end())
      rule.results.emplace_back(slot, defined->second);
  }
  if (rule.results.empty()) {
    throw cursor_.error(
        last.position.offset,
        replaced.empty() ? "the last call of the pattern has no result with a name"
                         : fmt::format("the replacement does not define '{}', the pattern's result",
                                       pattern.names[replaced.front()]));
  }
  pattern.result = rule.results.front().first;
}

Line Parser::takeLine(Side side) {
  Line line{here()};
  if (cursor_.peekKeyword() == "return")
    throw cursor_.error(line.position.offset, "a rule has no `return`");
  const size_t firstNew = clause_->names.size();
  do {
    line.results.push_back(takeResult(side));
  } while (cursor_.take(","));
  if (!cursor_.take("=")) throw cursor_.expected("'='", "a call reads `y = aten.relu(x)`");
  takeCallee(line, side);
  // The results get their names last, so that `x = aten.neg(x)` in a replacement reads the old x.
  for (size_t slot = firstNew; slot < clause_->names.size(); ++slot)
    slots_[clause_->names[slot]] = slot;
  cursor_.expectLineEnd();
  return line;
}

Expression Parser::takeResult(Side side) {
  const text::Place start = cursor_.place();
  Expression result = takeTemplate(cursor_, [&](const std::string& name, text::Place /*place*/) {
    return side == Side::Pattern ? anySlot(name) : newSlot(name);
  });
  const auto isLiteral = [](const Expression& one) { return one.kind == Kind::Literal; };
  if (isLiteral(result) || std::ranges::any_of(result.operands, isLiteral))
    throw cursor_.error(start, "a result needs a name, and this is a literal");
  if (result.kind != Kind::Name || !cursor_.take(":")) return result;
  if (side == Side::Replacement)
    throw cursor_.error(cursor_.place(), "the types of a replacement are derived",
                        "leave this out");
  takeType(result);
  return result;
}

void Parser::takeCallee(Line& line, Side side) {
  const text::Place start = cursor_.place();
  std::vector<std::pair<std::string, text::Place>> callees;
  do {
    const text::Place place = cursor_.place();
    cursor_.take("torch.ops.");
    std::string name(cursor_.takeDottedWords());
    if (cursor_.takeAdjacent("::")) name.append(".").append(cursor_.takeDottedWords());
    if (name.empty()) throw cursor_.expected("an operator");
    callees.emplace_back(std::move(name), place);
  } while (side == Side::Pattern && cursor_.take("|"));

  const bool isBare = callees.size() == 1 && !contains(callees.front().first, ".");
  if (isBare && line.results.size() == 1 && cursor_.isAtLineEnd()) {
    cursor_.moveTo(start);
    const std::string name = takeName("a call or a name");
    const size_t slot = side == Side::Pattern ? anySlot(name) : knownSlot(name, start);
    line.arguments = {{.kind = Kind::Name, .slot = slot}};
    return;
  }
  takeArguments(line, side);
  const auto operators = [&]() -> const std::vector<std::string>& {
    if (set_.operators_.empty()) set_.operators_ = set_.backend_.operatorNames();
    return set_.operators_;
  };
  for (const auto& callee : callees) {
    cursor_.blaming(callee.second, [&] {
      if (isBare) {
        line.pattern = &patternCalled(callee.first, line, side);
      } else if (!contains(callee.first, ".")) {
        throw inputError("only operators can be joined by |");
      } else {
        std::ranges::move(overloadsFor(callee.first, line, side, set_.backend_, operators),
                          std::back_inserter(line.overloads));
      }
    });
  }
}

void Parser::takeArguments(Line& line, Side side) {
  const auto slotOf = [&](const std::string& name, text::Place place) {
    return side == Side::Pattern ? anySlot(name) : knownSlot(name, place);
  };
  cursor_.expect("(");
  cursor_.takeList(")", [&] {
    const text::Place start = cursor_.place();
    if (line.takesAnyRest) throw cursor_.error(start, "nothing may follow `...`");
    line.takesAnyRest = side == Side::Pattern && cursor_.take("...");
    if (line.takesAnyRest) return;
    std::string keyword(cursor_.takeWord());
    if (!text::isIdentifier(keyword) || cursor_.take("==") || !cursor_.take("=")) {
      if (!line.keywords.empty() && !line.keywords.back().empty())
        throw cursor_.error(start, "an argument without a keyword follows one that has one");
      keyword.clear();
      cursor_.moveTo(start);
    }
    line.keywords.push_back(std::move(keyword));
    line.arguments.push_back(side == Side::Pattern ? takeTemplate(cursor_, slotOf)
                                                   : takeExpression(cursor_, slotOf));
  });
}

const Pattern& Parser::patternCalled(const std::string& name, const Line& line, Side side) const {
  if (open_ != nullptr && name == clause_->name) throw inputError("a pattern cannot use itself");
  const Pattern* pattern = set_.pattern(name);
  if (pattern == nullptr) {
    throw inputError(fmt::format("there is no pattern '{}' above", name),
                     fmt::format("for an operator, write its namespace too: aten.{}", name));
  }
  if (side == Side::Replacement) throw inputError("a replacement cannot use a pattern");
  const size_t count = pattern->clauses.front().parameters.size();
  if (line.results.size() != 1 || line.results.front().kind != Kind::Name ||
      line.arguments.size() != count || line.takesAnyRest ||
      (count > 0 && !line.keywords.back().empty())) {
    throw inputError(fmt::format("the pattern {} has one result, and takes {} by position", name,
                                 counted(count, "argument")));
  }
  return *pattern;
}

/// As in a program, a name is defined once, and before it is read.
void Parser::checkOrder() const {
  std::vector<bool> isSeen(clause_->names.size());
  for (const Line& line : clause_->lines) {
    forEachNameIn(line.arguments, [&](size_t slot) { isSeen[slot] = true; });
    forEachNameIn(line.results, [&](size_t slot) {
      if (isSeen[slot]) {
        throw cursor_.error(line.position.offset,
                            fmt::format("'{}' has a meaning already", clause_->names[slot]),
                            "in a pattern, each result needs a name of its own");
      }
      isSeen[slot] = true;
    });
  }
}

/// A search goes backwards from the result, so it could never find a line that does not lead there.
void Parser::checkAllLeadToResult() const {
  std::vector<bool> isNeeded(clause_->names.size());
  isNeeded[clause_->result] = true;
  for (const Line& line : clause_->lines | std::views::reverse) {
    bool leadsThere = false;
    forEachNameIn(line.results, [&](size_t slot) { leadsThere |= isNeeded[slot]; });
    if (!leadsThere) {
      throw cursor_.error(line.position.offset,
                          fmt::format("this line does not lead to '{}', the pattern's result",
                                      clause_->names[clause_->result]));
    }
    forEachNameIn(line.arguments, [&](size_t slot) { isNeeded[slot] = true; });
  }
}

size_t Parser::anySlot(const std::string& name) {
  const auto found = slots_.find(name);
  return found != slots_.end() ? found->second : slots_[name] = newSlot(name);
}

size_t Parser::newSlot(const std::string& name) {
  if (clause_->names.size() == limits::kRuleParts)
    throw cursor_.error(cursor_.place(), "the rule has more names than the limit");
  clause_->names.push_back(name);
  return clause_->names.size() - 1;
}

size_t Parser::knownSlot(const std::string& name, text::Place place) const {
  if (const auto found = slots_.find(name); found != slots_.end()) return found->second;
  const auto keys = slots_ | std::views::keys;
  const std::vector<std::string> known(keys.begin(), keys.end());
  throw cursor_.error(place, fmt::format("'{}' is not defined", name),
                      known.empty() ? "" : suggest(name, known));
}

}  // namespace pt2opt::match
