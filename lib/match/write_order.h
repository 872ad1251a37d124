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

  /// For a call that has been made in front of `model`.
  void add(const Node& call, const Node& next);

  /// A call outside the match that may write to one of its values before it ends; else null.
  const Node* writerWithin(const Match& match) const;

 private:
  const Node* writerBetween(const Value& value, const Node& first, const Match& match) const;
  bool mayWrite(const Node& call, const Value& value) const;

  const Analysis& analysis_;
  IdMap<Node, size_t> places_;
  /// In order.
  std::vector<const Node*> writers_;
};

}  // namespace pt2opt::match
