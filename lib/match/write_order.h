#pragma once

#include <map>
#include <unordered_map>

#include "match/match.h"

namespace pt2opt::match {

/// Where the writes of a program stand among its calls.
///
/// A replacement reads all its operands where the last call of the match stood. That is later than
/// the other calls read them, so nothing may write to them in between.
class WriteOrder {
 public:
  WriteOrder(const Program& program, const Analysis& analysis);

  /// Registers a new `call` that has been inserted in front of `next`.
  void add(const Node& call, const Node& next);

  /// Runs `rewrite`, which may join the alias sets of the match's values.
  void follow(const Match& match, FunctionRef<void()> rewrite);

  /// A call outside the match that runs before the root, and may overwrite a value that the match
  /// has read or made by then. Null if there is none.
  const Node* writerWithin(const Match& match) const;
  /// Whether a call after `first` and before `last` may overwrite `value`.
  bool isWrittenBetween(const Value& value, const Node& first, const Node& last) const;

 private:
  /// Calls by their places in the order of execution.
  using Writers = std::map<size_t, const Node*>;

  const Node* writerBetween(const Value& value, const Node& first, const Node& last,
                            FunctionRef<bool(const Node&)> counts) const;

  const Analysis& analysis_;
  IdMap<Node, size_t> places_;
  std::unordered_map<Analysis::AliasSet, Writers> ofAliasSet_;
  /// The caller may pass one tensor for two inputs, so a write to any input may hit them all.
  Writers ofInputs_;
  /// Unknown operators, which may write to anything.
  Writers ofAnything_;
};

}  // namespace pt2opt::match
