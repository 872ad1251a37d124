#pragma once

#include <optional>
#include <vector>

#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt {

/// A call of a higher-order operator whose body can be run, but must not be edited. Calls of
/// `invoke_subgraph` share one body by name, and the body of `associative_scan` runs on other sizes
/// than it records. So HigherOrderCall does not cover these calls, and passes treat them as
/// unknown.
struct SealedCall {
  /// Nothing for any other call, and for one whose arguments do not fit its operator.
  static std::optional<SealedCall> of(const Node& node);

  using RunBody = FunctionRef<std::vector<Datum>(std::vector<Datum>)>;

  /// Takes one datum per operand, and returns one per output of the body.
  std::vector<Datum> run(Backend& backend, std::vector<Datum> data, RunBody runBody) const;

  const Graph* body = nullptr;
  std::vector<const Argument*> operands;
  /// How many of the operands an `associative_scan` scans. Any other call runs its body once.
  size_t scanned = 0;
};

}  // namespace pt2opt
