#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace pt2opt {

/// How a call of a known higher-order operator binds its operands to its subgraphs.
struct HigherOrderCall {
  enum class Kind { Cond, WhileLoop, Map, Scan, GradMode, Autocast };

  /// Nothing for any other call, and for one whose arguments do not fit its operator.
  static std::optional<HigherOrderCall> of(const Node& node);

  /// A region runs its one body once, in another mode: as if its calls stood in its place.
  bool isRegion() const { return kind == Kind::GradMode || kind == Kind::Autocast; }

  Kind kind = Kind::Cond;
  /// The subgraphs. Each has one input per operand.
  std::vector<Graph*> bodies;
  /// First those that a loop carries, then those that it takes a row at a time, then the rest.
  std::vector<const Argument*> operands;
  /// How many operands a loop carries from one iteration to the next.
  size_t carried = 0;
  /// The index of the first *shared* operand. From there on, every run of a body gets the operand
  /// as it was passed, rather than a row of it or the result of the last iteration.
  size_t firstShared = 0;
};

/// How a known higher-order operator is called, for people; empty for any other operator.
std::string_view usageOfHigherOrder(std::string_view op);

}  // namespace pt2opt
