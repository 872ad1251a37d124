#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "match/bound.h"
#include "match/rule.h"

namespace pt2opt::match {

/// A place in a program where a clause holds.
struct Match {
  /// What a condition has learnt about the elements of a tensor.
  struct Assumption {
    const Value* value;
    double least;
    double most;
  };

  /// What a name of the clause stands for.
  const Bound& operator[](std::string_view name) const;
  bool contains(const Node& call) const;

  const Clause* clause = nullptr;
  /// The call of its last line.
  Node* root = nullptr;
  /// By slot.
  std::vector<std::optional<Bound>> names;
  /// Each once, the root first.
  std::vector<Node*> calls;
  std::vector<Assumption> assumptions;
};

}  // namespace pt2opt::match
