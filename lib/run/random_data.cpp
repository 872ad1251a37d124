#include "run/random_data.h"

#include <array>
#include <cmath>

namespace pt2opt {
namespace {

Datum randomReals(Backend& backend, DType dtype, const Dims& sizes, Filling filling) {
  const auto times = [&](const Datum& numbers, double factor) {
    return backend.apply("aten.mul.Scalar", {numbers, factor});
  };

  if (filling == Filling::Positive)
    return backend.apply("aten.add.Scalar",
                         {times(backend.apply("aten.rand", {sizes, dtype}), 0.9), 0.05});
  Datum normal = backend.apply("aten.randn", {sizes, dtype});
  if (filling == Filling::Large) return times(normal, 8);
  if (filling == Filling::Nan) {
    const Datum isNan = backend.apply("aten.lt.Scalar", {uniformData(backend, sizes, 0, 1), 0.1});
    return backend.apply("aten.masked_fill.Scalar", {normal, isNan, double{NAN}});
  }
  if (filling == Filling::Normal || dtype != DType::Float32) return normal;
  return times(backend.apply("aten.round", {times(normal, 4)}), 0.5);
}

Datum randomIntegers(Backend& backend, const Dims& sizes, Filling filling) {
  constexpr std::array<std::pair<int64_t, int64_t>, 5> kRanges = {
      {{-4, 5}, {1, 5}, {-100, 101}, {0, 2}, {0, 2}}};
  const auto [first, end] = kRanges.at(static_cast<size_t>(filling));
  return backend.apply("aten.randint.low", {first, end, sizes});
}

}  // namespace

Datum randomData(Backend& backend, DType dtype, const Dims& sizes, Filling filling) {
  const NumberKind kind = numberKind(dtype);
  if (isInexact(dtype))
    return randomReals(backend, kind == NumberKind::Complex ? DType::Complex64 : DType::Float32,
                       sizes, filling);
  if (kind != NumberKind::Bool) return randomIntegers(backend, sizes, filling);
  // A mask that is all true or all false is a case of its own, and chance would never draw one.
  if (filling != Filling::Positive && filling != Filling::Large)
    return randomIntegers(backend, sizes, Filling::Round);
  return backend.apply(filling == Filling::Positive ? "aten.ones" : "aten.zeros", {sizes});
}

Datum uniformData(Backend& backend, const Dims& sizes, double least, double most) {
  return backend.apply("aten.uniform_", {backend.apply("aten.zeros", {sizes}), least, most});
}

}  // namespace pt2opt
