#include "check/strictness.h"

#include <catch2/catch_test_macros.hpp>

#include "test/unit/texts.h"

namespace pt2opt {

TEST_CASE("after a lossy pass, --check goes by the SNR, or by the demands that are named") {
  const Program program = programOf("input x: float32[2]\nreturn x\n");
  const Strictness usual = strictnessFor(Exactness::Lossy, program, {});
  CHECK(usual.name == "lossy");
  CHECK(usual.tolerance.leastSnr == 17);
  CHECK(!usual.tolerance.boundsElements());
  CHECK(strictnessFor(Exactness::Lossy, program, {.minCosine = 0.5}).tolerance.leastCosine == 0.5);
  CHECK(!strictnessFor(Exactness::Lossy, program, {.maxKl = 0.5}).tolerance.leastSnr);
  CHECK(strictnessFor(Exactness::Exact, program, {.minSnr = 0.5}).tolerance.isExact());
  CHECK(strictnessFor(Exactness::Lossy, program, {.atol = 0.0}).tolerance.isExact());
}

TEST_CASE("after a pass that rounds, a result without gaps still has to keep its layout") {
  const Program program = programOf("input x: float32[2]\nreturn x\n");
  const Tolerance tolerance = strictnessFor(Exactness::Rounding, program, {}).tolerance;
  const auto faultOf = [&](const Geometry& before, const Geometry& after) {
    const auto zeros = [](const Geometry& geometry) {
      Datum datum = libTorch().apply("aten.zeros.default", {Datum::of(Dims{12})});
      datum.tensor()->geometry = geometry;
      return datum;
    };
    return compare(libTorch(), zeros(before), zeros(after), tolerance).fault;
  };
  CHECK(faultOf({{2, 3}, {3, 1}}, {{2, 3}, {1, 2}}) == "strides [3, 1] against [1, 2]");
  CHECK(faultOf({{1, 3}, {3, 1}}, {{1, 3}, {1, 1}}).empty());
  CHECK(faultOf({{2, 3}, {6, 1}}, {{2, 3}, {3, 1}}).empty());
}

}  // namespace pt2opt
