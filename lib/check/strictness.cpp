#include "check/strictness.h"

#include "check/accuracy.h"

namespace pt2opt {
namespace {

bool computesInNarrowFloats(const Program& program) {
  bool isNarrow = false;
  forEachNode(program.graph(), [&](const Node& node) {
    const TensorType* type =
        node.results().empty() ? nullptr : node.results().front()->tensorType();
    isNarrow |=
        type != nullptr && numberKind(type->dtype) == NumberKind::Real && itemSize(type->dtype) < 4;
  });
  return isNarrow;
}

}  // namespace

Tolerance toleranceOf(const Demands& demands) {
  return {.relative = demands.rtol.value_or(0),
          .absolute = demands.atol.value_or(0),
          .leastCosine = demands.minCosine,
          .leastSnr = demands.minSnr,
          .mostKl = demands.maxKl,
          .leastTop1 = demands.minTop1};
}

Strictness strictnessFor(Exactness exactness, const Program& original, const Demands& demands) {
  Tolerance tolerance = toleranceOf(demands);
  if (demands.rtol || demands.atol)
    return {"given", tolerance.boundsElements() ? tolerance : Tolerance()};
  if (exactness == Exactness::Exact) {
    tolerance = {};
  } else if (exactness == Exactness::Rounding) {
    tolerance.relative = tolerance.absolute = roundingTolerance(computesInNarrowFloats(original));
    tolerance.keepsDenseLayouts = true;
  } else if (!tolerance.isLossy()) {
    tolerance.leastSnr = kUsualLeastSnr;
  }
  return {std::string(nameOf(exactness)), tolerance};
}

}  // namespace pt2opt
