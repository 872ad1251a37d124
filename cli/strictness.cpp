#include "cli/strictness.h"

#include "run/accuracy.h"

namespace pt2opt::cli {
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

Tolerance toleranceOf(const CheckFlags& flags) {
  return {.relative = flags.rtol.value_or(0),
          .absolute = flags.atol.value_or(0),
          .leastCosine = flags.minCosine,
          .leastSnr = flags.minSnr,
          .mostKl = flags.maxKl,
          .leastTop1 = flags.minTop1};
}

Strictness strictnessFor(Exactness exactness, const Program& original, const CheckFlags& flags) {
  Tolerance tolerance = toleranceOf(flags);
  if (flags.rtol || flags.atol)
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

}  // namespace pt2opt::cli
