#pragma once

#include <optional>
#include <string>
#include <vector>

#include "match/driver.h"

namespace pt2opt::match {

/// The calls of a rule's replacement for one match. They are inserted in front of the match's root,
/// and the destructor erases them again unless keep() has been called.
class Draft {
 public:
  /// Why there is no replacement for this match.
  struct Fault {
    static Fault ofRule(Reason reason, std::string cause) {
      return {.reason = reason, .cause = std::move(cause), .provesRuleWrong = true};
    }

    Reason reason;
    std::string cause;
    /// The rule itself is at fault, rather than not being meant for this match.
    bool provesRuleWrong = false;
  };

  Draft(Rewriter& rewriter, Match& match, Constants& constants)
      : rewriter_(rewriter), match_(match), constants_(constants) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// Creates the calls and fills `values`. Returns nothing if all went well.
  std::optional<Fault> build(const Rule& rule);
  /// Adds a call of one result.
  Value& add(CallSpec call);
  /// Leaves the calls in the program for good, and returns them.
  std::vector<Node*> keep() { return std::exchange(calls_, {}); }

  const std::vector<Node*>& calls() const { return calls_; }
  /// What is to replace each result of the root; null where the rule defines nothing.
  std::vector<Value*> values;

 private:
  std::optional<Fault> addLine(const Line& line);
  std::optional<Fault> create(const Line& line, CallSpec call, bool hasNamedNumber);
  std::optional<Fault> define(const Line& line, Node& call);
  std::optional<Fault> takeResults(const Rule& rule);
  Argument argumentFor(const Bound& bound);

  Rewriter& rewriter_;
  Match& match_;
  Constants& constants_;
  /// What each slot stands for: first as matched, and then as the replacement defines it.
  std::vector<std::optional<Bound>> names_;
  std::vector<Node*> calls_;
};

}  // namespace pt2opt::match
