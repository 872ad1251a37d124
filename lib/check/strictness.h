#pragma once

#include <string>

#include "check/difference.h"
#include "ir/program.h"
#include "pass/bar.h"
#include "pass/pass.h"

namespace pt2opt {

/// What the user demands of two programs' results. Each is the flag of `verify` with that name.
struct Demands {
  static Demands of(const Bar& bar) {
    return {.minCosine = bar.minCosine,
            .minSnr = bar.minSnr,
            .maxKl = bar.maxKl,
            .minTop1 = bar.minTop1};
  }

  Bar bar() const { return {minCosine, minSnr, maxKl, minTop1}; }
  friend bool operator==(const Demands&, const Demands&) = default;

  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<double> minCosine;
  std::optional<double> minSnr;
  std::optional<double> maxKl;
  std::optional<double> minTop1;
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
