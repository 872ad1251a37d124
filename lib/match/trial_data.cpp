#include "match/trial_data.h"

#include <algorithm>
#include <cmath>

#include "infer/probe.h"

namespace pt2opt::match {
namespace {

/// The gap between 1 and the next float of this dtype. float64 gets that of float32.
double spacingOf(DType dtype) {
  return dtype == DType::BFloat16 ? 0x1p-7 : itemSize(dtype) < 4 ? 0x1p-10 : 0x1p-23;
}

}  // namespace

Datum TrialData::reals(int64_t count, DType drawn, Filling filling) {
  const Backend::Arguments shape = {Datum::of({count}), Datum{drawn}};
  if (filling == Filling::Positive)
    return backend_.apply("aten.add.Scalar",
                          {backend_.apply("aten.mul.Scalar",
                                          {backend_.apply("aten.rand.default", shape), Datum{0.9}}),
                           Datum{0.05}});
  Datum normal = backend_.apply("aten.randn.default", shape);
  if (filling == Filling::Large) return backend_.apply("aten.mul.Scalar", {normal, Datum{8.0}});
  if (filling == Filling::Nan) {
    const Datum isNan = backend_.apply(
        "aten.lt.Scalar", {backend_.apply("aten.rand.default", {Datum::of({count})}), Datum{0.1}});
    return backend_.apply("aten.masked_fill.Scalar", {normal, isNan, Datum{double{NAN}}});
  }
  if (filling == Filling::Normal || drawn != DType::Float32) return normal;
  return backend_.apply("aten.mul.Scalar",
                        {backend_.apply("aten.round.default",
                                        {backend_.apply("aten.mul.Scalar", {normal, Datum{4.0}})}),
                         Datum{0.5}});
}

Datum TrialData::integers(int64_t count, Filling filling) {
  constexpr std::array<std::pair<int64_t, int64_t>, 5> kRanges = {
      {{-4, 5}, {1, 5}, {-100, 101}, {0, 2}, {0, 2}}};
  const auto [first, end] = kRanges.at(static_cast<size_t>(filling));
  return backend_.apply("aten.randint.low", {Datum{first}, Datum{end}, Datum::of({count})});
}

/// A mask that is all true or all false is a case of its own, and chance would never draw one.
Datum TrialData::flags(int64_t count, Filling filling) {
  if (filling != Filling::Positive && filling != Filling::Large)
    return integers(count, Filling::Round);
  return backend_.apply(filling == Filling::Positive ? "aten.ones.default" : "aten.zeros.default",
                        {Datum::of({count})});
}

/// Clamps the flat `elements` to the assumptions on `value`, casts them, and applies `geometry`.
Datum TrialData::laidOut(const Value& value, Datum elements, const Geometry& geometry) {
  const DType dtype = value.tensorType()->dtype;
  for (const Match::Assumption& known : assumptions_) {
    if (known.value != &value || numberKind(dtype) == NumberKind::Complex) continue;
    elements = backend_.apply("aten.clamp.default", {backend_.cast(elements, DType::Float64),
                                                     Datum{known.least}, Datum{known.most}});
  }
  Tensor tensor = backend_.cast(elements, dtype).asTensor();
  tensor.geometry = geometry;
  return {std::move(tensor)};
}

Datum TrialData::draw(const Value& value, const SymbolValues& symbols, Filling filling,
                      double scale) {
  Datum blank = blankOf(value, symbols);
  if (blank.tensor() == nullptr) return blank;
  const Geometry geometry = sizes_.of(blank.tensor()->geometry);
  const int64_t count = geometry.offset + geometry.span();
  const NumberKind kind = numberKind(blank.tensor()->dtype);
  // What is known to lie within bounds is no NaN.
  if (filling == Filling::Nan &&
      std::ranges::count(assumptions_, &value, &Match::Assumption::value) > 0)
    filling = Filling::Normal;
  Datum elements = kind == NumberKind::Complex ? reals(count, DType::Complex64, filling)
                   : kind == NumberKind::Real  ? reals(count, DType::Float32, filling)
                   : kind == NumberKind::Bool  ? flags(count, filling)
                                               : integers(count, filling);
  if (scale != 1 && kind != NumberKind::Bool)
    elements = backend_.apply("aten.mul.Scalar", {elements, Datum{scale}});
  return laidOut(value, elements, geometry);
}

Datum TrialData::nudged(const Value& value, const Datum& datum) {
  const Tensor* tensor = datum.tensor();
  if (tensor == nullptr || !isInexact(tensor->dtype)) return datum;
  Tensor flat = *tensor;
  flat.geometry = Geometry::contiguous({tensor->geometry.offset + tensor->geometry.span()});
  const Datum noise =
      backend_.apply("aten.randn.default", {Datum::of(flat.geometry.sizes), Datum{DType::Float64}});
  const Datum factors = backend_.apply(
      "aten.add.Scalar",
      {backend_.apply("aten.mul.Scalar", {noise, Datum{spacingOf(tensor->dtype)}}), Datum{1.0}});
  return laidOut(value, backend_.apply("aten.mul.Tensor", {Datum{flat}, factors}),
                 tensor->geometry);
}

}  // namespace pt2opt::match
