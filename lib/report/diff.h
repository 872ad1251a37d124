#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// How two programs differ as they are written. Stack traces and module stacks do not count.
struct Diff {
  /// An entry without `before` was added, and one without `after` was removed.
  struct Change {
    std::string name;
    std::optional<std::string> before;
    std::optional<std::string> after;
  };

  struct OperatorCount {
    std::string op;
    int64_t before = 0;
    int64_t after = 0;
  };

  Diff(const Program& a, const Program& b);
  bool isEmpty() const {
    return signature.empty() && operators.empty() && nodes.empty() && tensors.empty();
  }

  std::vector<Change> signature;
  std::vector<OperatorCount> operators;
  /// Matched by name.
  std::vector<Change> nodes;
  /// Matched by FQN, and compared by content.
  std::vector<Change> tensors;
};

/// Lists up to `most` entries of each kind.
std::string toText(const Diff& diff, size_t most);

}  // namespace pt2opt
