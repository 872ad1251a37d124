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

/// For `original` after passes of this exactness. `--rtol` and `--atol` take the place of that
/// test, while `--min-cosine` loosens none but the lossy one.
Strictness strictnessFor(Exactness exactness, const Program& original, const CheckFlags& flags);

}  // namespace pt2opt::cli
