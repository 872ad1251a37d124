#include "cli/strictness.h"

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

Strictness strictnessFor(Exactness exactness, const Program& original, const CheckFlags& flags) {
  constexpr double kUsualLeastCosine = 0.99;
  Strictness strictness{std::string(nameOf(exactness))};
  Tolerance& tolerance = strictness.tolerance;
  if (flags.rtol || flags.atol) {
    strictness = {"given", {flags.rtol.value_or(0), flags.atol.value_or(0)}};
  } else if (exactness == Exactness::Rounding) {
    tolerance.relative = tolerance.absolute = roundingTolerance(computesInNarrowFloats(original));
    tolerance.keepsDenseLayouts = true;
  } else if (exactness == Exactness::Lossy) {
    tolerance.leastCosine = kUsualLeastCosine;
  }
  if (flags.minCosine && !tolerance.isExact()) tolerance.leastCosine = flags.minCosine;
  return strictness;
}

}  // namespace pt2opt::cli
