#include "run/numbers.h"

#include <cmath>

#include "ir/tensor/relayout.h"

namespace pt2opt {
namespace {

double itemOf(Backend& backend, const Datum& tensor) {
  return toReal(backend.apply("aten.item", {tensor}).asLiteral()).value();
}

/// The fast path, by LibTorch's vectorised `aminmax` and `sum`. Nothing if an element is not
/// finite, or so large that a sum in float32 could overflow.
std::optional<Statistics> statisticsByReductions(Backend& backend, const Tensor& tensor) {
  const bool fitsFloat32 = tensor.dtype == DType::Float32 || tensor.dtype == DType::Float16 ||
                           tensor.dtype == DType::BFloat16;
  if (!fitsFloat32) return std::nullopt;
  const std::vector<Datum> bounds =
      backend.call(*backend.schema("aten.aminmax.default"), {Datum{tensor}}, {});
  const double low = itemOf(backend, bounds[0]);
  const double high = itemOf(backend, bounds[1]);
  constexpr double kSafeToSum = 1e25;
  if (!(low > -kSafeToSum && high < kSafeToSum)) return std::nullopt;
  const Datum sum = backend.apply("aten.sum", {tensor, DType::Float32});
  return Statistics{low, high, itemOf(backend, sum), tensor.geometry.numel()};
}

}  // namespace

Tensor snapshot(Backend& backend, const Tensor& tensor) {
  return tensor.hasValues() ? backend.resolved(tensor).isolated() : tensor;
}

Reals::Reals(Backend& backend, const Tensor& tensor) {
  const DType wide =
      numberKind(tensor.dtype) == NumberKind::Complex ? DType::Complex128 : DType::Float64;
  const Tensor packed = asContiguous(backend.cast({backend.resolved(tensor)}, wide).asTensor());
  bytes_ = packed.storage->read();
  if (packed.bytes() > 0)
    bytes_ = bytes_.slice(packed.geometry.offset * itemSize(wide), packed.bytes());
  count_ = packed.bytes() / sizeof(double);
}

std::vector<float> floatsIn(const Datum& tensor, Backend& backend) {
  const Reals reals(backend, tensor.asTensor());
  return {reals.all().begin(), reals.all().end()};
}

Statistics Statistics::of(Backend& backend, const Tensor& tensor) {
  Statistics seen;
  if (tensor.geometry.numel() == 0) return seen;
  Tensor flat = numberKind(tensor.dtype) == NumberKind::Complex
                    ? backend.apply("aten.abs", {tensor}).asTensor()
                    : tensor;
  // Order does not matter here, so a transposed tensor need not be copied.
  if (flat.geometry.isDense()) flat.geometry = {{flat.geometry.numel()}, {1}, flat.geometry.offset};
  if (const std::optional<Statistics> quick = statisticsByReductions(backend, flat)) return *quick;
  const Reals reals(backend, flat);
  for (const double number : reals.all()) {
    ++(std::isnan(number) ? seen.nanCount : std::isinf(number) ? seen.infCount : seen.finiteCount);
    if (std::isinf(number) && number < 0) ++seen.negativeInfCount;
    if (!std::isfinite(number)) continue;
    seen.min = std::min(seen.min, number);
    seen.max = std::max(seen.max, number);
    seen.sum += number;
  }
  return seen;
}

void Statistics::include(const Statistics& other) {
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  sum += other.sum;
  finiteCount += other.finiteCount;
  nanCount += other.nanCount;
  infCount += other.infCount;
  negativeInfCount += other.negativeInfCount;
}

}  // namespace pt2opt
