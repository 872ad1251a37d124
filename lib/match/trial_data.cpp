#include "match/trial_data.h"

#include <algorithm>

#include "infer/probe.h"

namespace pt2opt::match {
namespace {

/// The gap between 1 and the next float of this dtype. float64 gets that of float32.
double spacingOf(DType dtype) {
  return dtype == DType::BFloat16 ? 0x1p-7 : itemSize(dtype) < 4 ? 0x1p-10 : 0x1p-23;
}

}  // namespace

/// Clamps the flat `elements` to the assumptions on `value`, casts them, and applies `geometry`.
Datum TrialData::laidOut(const Value& value, Datum elements, const Geometry& geometry) {
  const DType dtype = value.tensorType()->dtype;
  for (const Match::Assumption& known : assumptions_) {
    if (known.value != &value || numberKind(dtype) == NumberKind::Complex) continue;
    elements = backend_.apply("aten.clamp",
                              {backend_.cast(elements, DType::Float64), known.least, known.most});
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
  Datum elements = randomData(backend_, blank.tensor()->dtype, {count}, filling);
  if (scale != 1 && kind != NumberKind::Bool)
    elements = backend_.apply("aten.mul.Scalar", {elements, scale});
  return laidOut(value, elements, geometry);
}

Datum TrialData::nudged(const Value& value, const Datum& datum) {
  const Tensor* tensor = datum.tensor();
  if (tensor == nullptr || !isInexact(tensor->dtype)) return datum;
  Tensor flat = *tensor;
  flat.geometry = Geometry::contiguous({tensor->geometry.offset + tensor->geometry.span()});
  const Datum noise = backend_.apply("aten.randn", {flat.geometry.sizes, DType::Float64});
  const Datum factors =
      backend_.apply("aten.add.Scalar",
                     {backend_.apply("aten.mul.Scalar", {noise, spacingOf(tensor->dtype)}), 1.0});
  return laidOut(value, backend_.apply("aten.mul.Tensor", {flat, factors}), tensor->geometry);
}

}  // namespace pt2opt::match
