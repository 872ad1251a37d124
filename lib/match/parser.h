#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "match/overloads.h"
#include "match/rule.h"
#include "text/cursor.h"

namespace pt2opt::match {

/// Reads one file into a rule set, and refuses all that is wrong without a program to look at.
class Parser {
 public:
  Parser(RuleSet& set, std::shared_ptr<const Position::File> file)
      : set_(set), file_(std::move(file)), cursor_(file_->text, file_->path) {}

  void parse();

 private:
  void takeVersion();
  void takeRule();
  void takePattern();
  std::string takeName(std::string_view what);
  void begin(Clause& clause);
  bool isInBlock();

  /// Returns the number of lines of its longest spelling.
  size_t takeBody();
  void takeCondition(bool isLet);
  void takeType(const Expression& result);
  void takeReplacement(Rule& rule);
  Line takeLine(Side side);
  Expression takeResult(Side side);
  void takeCallee(Line& line, Side side);
  void takeArguments(Line& line, Side side);
  const Pattern& patternCalled(const std::string& name, const Line& line, Side side) const;
  void checkOrder() const;
  void checkAllLeadToResult() const;

  Position here() { return {file_, cursor_.place()}; }
  /// The slot of a name that is there, or else a new one.
  size_t anySlot(const std::string& name);
  /// A slot that the name does not stand for yet.
  size_t newSlot(const std::string& name);
  /// Throws unless something above gives the name a meaning.
  size_t knownSlot(const std::string& name, text::Place place) const;

  RuleSet& set_;
  std::shared_ptr<const Position::File> file_;
  text::Cursor cursor_;
  std::set<std::string> ruleNames_;
  std::set<std::string> patternNames_;
  /// The pattern to which a further spelling may be added.
  Pattern* open_ = nullptr;

  /// Of the rule or pattern that is being read.
  Clause* clause_ = nullptr;
  std::map<std::string, size_t> slots_;
};

}  // namespace pt2opt::match
