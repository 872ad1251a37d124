#include "cli/strictness.h"

#include <catch2/catch_test_macros.hpp>

#include "test/unit/texts.h"

namespace pt2opt::cli {

TEST_CASE("after a lossy pass, --check goes by the cosine alone") {
  const Program program = programOf("input x: float32[2]\nreturn x\n");
  const Strictness usual = strictnessFor(Exactness::Lossy, program, {});
  CHECK(usual.name == "lossy");
  CHECK(usual.tolerance.leastCosine == 0.99);
  CHECK(!usual.tolerance.boundsElements());
  CHECK(strictnessFor(Exactness::Lossy, program, {.minCosine = 0.5}).tolerance.leastCosine == 0.5);
  CHECK(strictnessFor(Exactness::Lossy, program, {.atol = 0.0}).tolerance.isExact());
}

}  // namespace pt2opt::cli
