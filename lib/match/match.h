#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "match/bound.h"
#include "match/rule.h"

namespace pt2opt::match {

/// A place in a program where a clause holds.
struct Match {
  /// The range that a condition has found the elements of a tensor to lie in. The trial draws its
  /// data from within that range, and the stored tensors behind it must keep their values.
  struct Assumption {
    const Value* value;
    double least;
    double most;
  };

  /// What a name of the clause stands for.
  const Bound& operator[](std::string_view name) const;
  bool contains(const Node& call) const;

  const Clause* clause = nullptr;
  /// The call that the clause's last line has matched.
  Node* root = nullptr;
  /// What each slot stands for. The clause's own come first, then those of the patterns in it.
  std::vector<std::optional<Bound>> names;
  /// All matched calls, each once. The root is the first.
  std::vector<Node*> calls;
  std::vector<Assumption> assumptions;
};

}  // namespace pt2opt::match
