#pragma once

#include <optional>
#include <string>
#include <vector>

#include "match/driver.h"

namespace pt2opt::match {

/// The calls of a rule's replacement for one match. They stand in front of the match's root, and
/// are taken out again unless they are kept.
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

  std::optional<Fault> build(const Rule& rule);
  /// Adds a call of one result.
  Value& add(Rewriter::Call call);
  /// Returns the calls, which then stay.
  std::vector<Node*> keep() { return std::exchange(calls_, {}); }

  const std::vector<Node*>& calls() const { return calls_; }
  /// One per result of the root; null for those that the rule does not define.
  std::vector<Value*> values;

 private:
  std::optional<Fault> addLine(const Line& line);
  std::optional<Fault> create(const Line& line, Rewriter::Call call, bool hasNamedNumber);
  std::optional<Fault> define(const Line& line, Node& call);
  std::optional<Fault> takeResults(const Rule& rule);
  Argument argumentFor(const Bound& bound);

  Rewriter& rewriter_;
  Match& match_;
  Constants& constants_;
  /// By slot: those of the match, and those that the replacement defines.
  std::vector<std::optional<Bound>> names_;
  std::vector<Node*> calls_;
};

}  // namespace pt2opt::match
