#pragma once

#include <string>

#include "check/difference.h"
#include "ir/program.h"
#include "pass/bar.h"
#include "pass/pass.h"

namespace pt2opt {

/// What the user demands of two programs' results. Each is the flag of `verify` with that name.
struct Demands : Bar {
  std::optional<double> rtol = std::nullopt;
  std::optional<double> atol = std::nullopt;
};

/// The test that a check uses.
struct Strictness {
  /// That of an exactness, or "given".
  std::string name;
  Tolerance tolerance;
};

/// What the demands alone ask for.
Tolerance toleranceOf(const Demands& demands);

/// For `original` after passes of this exactness. `--rtol` and `--atol` take the place of that
/// test, while the demands on accuracy replace the lossy one alone, and add to the others.
Strictness strictnessFor(Exactness exactness, const Program& original, const Demands& demands);

}  // namespace pt2opt
