#pragma once

#include "precision/half/blocklist.h"

namespace pt2opt::precision {

/// Which calls and values of a program become narrow.
struct Plan {
  /// The calls that take and give narrow floats in the place of float32.
  IdMap<Node, bool> computesNarrow;
  /// The values that their users get narrow. A narrow call's result is not among them if it is cast
  /// back to float32 at once.
  IdMap<Value, bool> isNarrow;
  /// The results of the program that are computed wide, and cast for the caller.
  IdMap<Value, bool> isCastForCaller;
};

/// Products and lookups become narrow, and other calls follow their operands as PyTorch's type
/// promotion does: one wide operand keeps a call wide. So a mask, a position or the result of a
/// delicate call is never rounded on its way to a softmax or a norm.
///
/// Planning finds further calls and memory that have to stay wide, and adds them to `blocklist`.
Plan makePlan(const Program& program, const Analysis& analysis, const Request& request,
              Blocklist& blocklist);

}  // namespace pt2opt::precision
