#pragma once

#include "ir/program.h"
#include "support/error.h"

namespace pt2opt::passes {

/// For a pass that makes calls or layouts which ExecuTorch does not take after `to_edge`.
inline void refuseEdge(const Program& program) {
  if (program.origin.isEdge())
    throw inputError("it does not take a program in the Edge dialect", "run it before `to_edge`");
}

}  // namespace pt2opt::passes
