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
  /// They all take the same inputs: one per operand.
  std::vector<Graph*> bodies;
  /// First those that a loop carries, then those that it takes a row at a time, then the rest.
  std::vector<const Argument*> operands;
  size_t carried = 0;
  /// From this operand on, a body sees the very value that the caller passed.
  size_t firstShared = 0;
};

/// How a known higher-order operator is called, for people; empty for any other operator.
std::string_view usageOfHigherOrder(std::string_view op);

/// Makes `outer`, a value of a graph around `graph`, readable there by adding operands on the way.
/// Throws an input error if one of the calls on the way is not a HigherOrderCall.
Value& passInto(Graph& graph, Value& outer);

/// Removes the shared operands at `indexes`, which ascend, with their inputs in every body.
void eraseOperands(Node& node, const std::vector<size_t>& indexes);

}  // namespace pt2opt
