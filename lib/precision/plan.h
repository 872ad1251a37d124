#pragma once

#include "precision/hazards.h"

namespace pt2opt::precision {

/// Which calls and values of a program become narrow.
struct Plan {
  /// The same for a `copy` of the `program` that it was made for.
  Plan carriedOver(const Program& program, const Program& copy) const;

  /// Such a call takes and gives narrow floats in the place of float32.
  IdMap<Node, bool> computesNarrow;
  /// As its users find it, after any cast that follows its call.
  IdMap<Value, bool> isNarrow;
  /// It is wide, but the caller gets it narrow.
  IdMap<Value, bool> isCastForCaller;
};

/// Products and lookups become narrow, and other calls follow their operands as PyTorch's type
/// promotion does: one wide operand keeps a call wide. So a mask, a position or the result of a
/// delicate call is never rounded on its way to a softmax or a norm.
///
/// Adds to `hazards` what it finds has to stay wide besides.
Plan makePlan(const Program& program, const Analysis& analysis, const Request& request,
              Hazards& hazards);

}  // namespace pt2opt::precision
