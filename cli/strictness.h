#pragma once

#include <string>

#include "cli/commands.h"
#include "pass/pass.h"
#include "run/difference.h"

namespace pt2opt::cli {

/// The test that `--check` uses.
struct Strictness {
  /// That of an exactness, or "given".
  std::string name;
  Tolerance tolerance;
};

/// What the flags themselves demand.
Tolerance toleranceOf(const CheckFlags& flags);

/// For `original` after passes of this exactness. `--rtol` and `--atol` take the place of that
/// test, while the demands on accuracy replace the lossy one alone, and add to the others.
Strictness strictnessFor(Exactness exactness, const Program& original, const CheckFlags& flags);

}  // namespace pt2opt::cli
