#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "match/overloads.h"
#include "match/rule.h"
#include "text/cursor.h"

namespace pt2opt::match {

/// Reads one file into a rule set. It rejects every mistake that can be seen without a program.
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

  /// Takes the lines and conditions of a clause. Returns their number, in which a use of a pattern
  /// also counts as that pattern's longest spelling.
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
  /// The slot that the name stands for. An unknown name gets a new one.
  size_t anySlot(const std::string& name);
  /// Adds a slot for the name, without making the name stand for it yet.
  size_t newSlot(const std::string& name);
  /// The slot that the name stands for. Throws if nothing above has defined the name.
  size_t knownSlot(const std::string& name, text::Place place) const;

  RuleSet& set_;
  std::shared_ptr<const Position::File> file_;
  text::Cursor cursor_;
  std::set<std::string> ruleNames_;
  std::set<std::string> patternNames_;
  /// The pattern to which a further spelling may be added.
  Pattern* open_ = nullptr;

  /// The clause that is being read, and the slots that its names stand for so far.
  Clause* clause_ = nullptr;
  std::map<std::string, size_t> slots_;
};

}  // namespace pt2opt::match
