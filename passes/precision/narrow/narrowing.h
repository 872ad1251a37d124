#pragma once

#include <functional>

#include "analysis/obstacle.h"
#include "pass/rewriter.h"

namespace pt2opt::passes {

/// Replaces one dtype by a narrower one throughout a program, but for what has to stay wide. Casts
/// go between the two. A tensor and its views share a dtype, since a cast would part them.
struct Narrowing {
  /// Returns how many calls have changed.
  size_t run(Rewriter& rewriter) const;

  DType wide;
  DType narrow;
  std::function<Obstacle(const Node&)> whyCallStays;
  std::function<Obstacle(const Value&)> whyValueStays;
  /// Whether a wide operand may be cast for a narrow call. If not, that call stays wide too.
  bool castsOperands;
  /// Whether the program's inputs and results may change their dtype.
  bool convertsInterface;
};

}  // namespace pt2opt::passes
