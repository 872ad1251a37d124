#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "text/cursor.h"

namespace pt2opt::text {

/// What the parser tells the checker: where each thing was written, and by whom.
struct SourceMap {
  struct Line {
    Place start = 0;
    Place op = 0;
    std::vector<Place> arguments;
    /// It is as pt2opt wrote it.
    bool isIntact = false;
    /// It is intact, but the declaration of one of its operands has been edited.
    bool isStale = false;
    /// It ends in `unchecked`.
    bool isUnchecked = false;
    /// An `operator` line vouches for its operator.
    bool isDeclared = false;
  };

  struct Declaration {
    Place start = 0;
    /// Nothing if its type is left out.
    std::optional<Place> type;
    uint32_t fingerprint = 0;
  };

  /// Some line is new, changed, moved or gone.
  bool isEdited = false;
  /// For each call, and for each `return`.
  IdMap<Node, Line> lines;
  IdMap<Value, Declaration> declarations;
};

}  // namespace pt2opt::text
