#pragma once

#include <vector>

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

  /// A call outside the match that runs before the root, and may overwrite a value that the match
  /// has read or made by then. Null if there is none.
  const Node* writerWithin(const Match& match) const;

 private:
  const Node* writerBetween(const Value& value, const Node& first, const Match& match) const;
  bool mayWrite(const Node& call, const Value& value) const;

  const Analysis& analysis_;
  IdMap<Node, size_t> places_;
  /// The calls that may write, in execution order.
  std::vector<const Node*> writers_;
};

}  // namespace pt2opt::match
