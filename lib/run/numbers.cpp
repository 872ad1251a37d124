#include "run/numbers.h"

#include <fmt/format.h>

#include <cmath>
#include <span>

#include "ir/relayout.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

/// Row-major elements as doubles; for complex ones, the real and the imaginary part in turn.
class Reals {
 public:
  Reals(Backend& backend, const Tensor& tensor) {
    const DType wide =
        numberKind(tensor.dtype) == NumberKind::Complex ? DType::Complex128 : DType::Float64;
    const Tensor packed = asContiguous(backend.cast({backend.resolved(tensor)}, wide).asTensor());
    bytes_ = packed.storage->read();
    if (packed.bytes() > 0)
      bytes_ = bytes_.slice(packed.geometry.offset * itemSize(wide), packed.bytes());
    count_ = packed.bytes() / sizeof(double);
  }

  std::span<const double> all() const {
    return {reinterpret_cast<const double*>(bytes_.data()), count_};
  }

 private:
  Bytes bytes_;
  size_t count_;
};

double itemOf(Backend& backend, const Datum& tensor) {
  return toReal(backend.apply("aten.item.default", {tensor}).asLiteral()).value();
}

/// By two of LibTorch's vectorised reductions, which will do if all elements turn out moderate.
bool addQuickly(Statistics& statistics, Backend& backend, const Tensor& tensor) {
  const bool isSingle = tensor.dtype == DType::Float32 || tensor.dtype == DType::Float16 ||
                        tensor.dtype == DType::BFloat16;
  if (!isSingle) return false;
  const std::vector<Datum> bounds =
      backend.call(*backend.schema("aten.aminmax.default"), {Datum{tensor}}, {});
  const double low = itemOf(backend, bounds[0]);
  const double high = itemOf(backend, bounds[1]);
  constexpr double kSafeToSum = 1e25;
  if (!(low > -kSafeToSum && high < kSafeToSum)) return false;
  statistics.min = std::min(statistics.min, low);
  statistics.max = std::max(statistics.max, high);
  statistics.sum +=
      itemOf(backend, backend.apply("aten.sum.default", {Datum{tensor}, Datum{DType::Float32}}));
  statistics.finiteCount += tensor.geometry.numel();
  return true;
}

/// LibTorch's guess at a tensor's memory format, by which convolutions and pools choose theirs.
bool looksChannelsLast(const Geometry& geometry) {
  const size_t rank = geometry.sizes.size();
  if ((rank != 4 && rank != 5) || geometry.strides[1] == 0) return false;
  int64_t least = 0;
  // From the channels on, through the last dimension, out to the batch.
  for (size_t step = 0; step < rank; ++step) {
    const size_t dim = step == 0 ? 1 : step == rank - 1 ? 0 : rank - step;
    if (geometry.strides[dim] < least || (dim == 0 && least == geometry.strides[1])) return false;
    least = saturatingMultiply(geometry.strides[dim], geometry.sizes[dim]);
  }
  return true;
}

/// The stride of a dimension of size 1 addresses nothing, so it counts only by tipping that guess.
bool areLaidOutAlike(const Geometry& a, const Geometry& b) {
  return a.numel() == 0 || (addressAlike(a, b) && looksChannelsLast(a) == looksChannelsLast(b));
}

Difference compareReals(std::span<const double> a, std::span<const double> b,
                        const Tolerance& tolerance) {
  Difference difference;
  size_t failures = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) {
      failures +=
          tolerance.isExact() && a[i] == 0 && std::signbit(a[i]) != std::signbit(b[i]) ? 1 : 0;
      continue;
    }
    const bool areFinite = std::isfinite(a[i]) && std::isfinite(b[i]);
    const double error =
        areFinite ? std::abs(a[i] - b[i]) : std::numeric_limits<double>::infinity();
    difference.mostAbsolute = std::max(difference.mostAbsolute, error);
    if (areFinite && a[i] != 0)
      difference.mostRelative = std::max(difference.mostRelative, error / std::abs(a[i]));
    failures +=
        !areFinite || error > tolerance.absolute + (tolerance.relative * std::abs(a[i])) ? 1 : 0;
  }
  if (failures > 0) difference.fault = fmt::format("{} of {} numbers differ", failures, a.size());
  return difference;
}

}  // namespace

Tensor snapshot(Backend& backend, const Tensor& tensor) {
  return tensor.hasValues() ? backend.resolved(tensor).isolated() : tensor;
}

void Statistics::add(Backend& backend, const Tensor& tensor) {
  if (tensor.geometry.numel() == 0) return;
  Tensor flat = numberKind(tensor.dtype) == NumberKind::Complex
                    ? backend.apply("aten.abs.default", {Datum{tensor}}).asTensor()
                    : tensor;
  // Order does not matter here, so a transposed tensor need not be copied.
  if (flat.geometry.isDense()) flat.geometry = {{flat.geometry.numel()}, {1}, flat.geometry.offset};
  if (addQuickly(*this, backend, flat)) return;
  const Reals reals(backend, flat);
  for (const double number : reals.all()) {
    ++(std::isnan(number) ? nanCount : std::isinf(number) ? infCount : finiteCount);
    if (!std::isfinite(number)) continue;
    min = std::min(min, number);
    max = std::max(max, number);
    sum += number;
  }
}

void Difference::include(const Difference& other) {
  mostAbsolute = std::max(mostAbsolute, other.mostAbsolute);
  mostRelative = std::max(mostRelative, other.mostRelative);
  if (fault.empty()) fault = other.fault;
}

Difference compare(Backend& backend, const Datum& a, const Datum& b, const Tolerance& tolerance) {
  if (a.list() != nullptr || b.list() != nullptr)
    throw inputError("a result is a list, which PyTorch never writes and pt2opt cannot compare");
  Difference unlike{.fault = fmt::format("{} against {}", toString(a), toString(b))};
  if (a.tensor() == nullptr || b.tensor() == nullptr) {
    const auto* first = a.literal() != nullptr ? std::get_if<double>(a.literal()) : nullptr;
    const auto* second = b.literal() != nullptr ? std::get_if<double>(b.literal()) : nullptr;
    if (first != nullptr && second != nullptr)
      return compareReals({first, 1}, {second, 1}, tolerance);
    return toString(a) == toString(b) ? Difference() : unlike;
  }
  const Tensor& x = *a.tensor();
  const Tensor& y = *b.tensor();
  if (x.dtype != y.dtype || x.geometry.sizes != y.geometry.sizes) return unlike;
  if (!x.hasValues() || !y.hasValues()) throw inputError("a result has no values");
  Difference difference;
  if (!haveSameElements(backend.resolved(x), backend.resolved(y))) {
    difference = compareReals(Reals(backend, x).all(), Reals(backend, y).all(), tolerance);
    if (!isInexact(x.dtype) && difference.mostAbsolute == 0)
      difference.include({1, 0, tolerance.isExact() ? "integers past 2^53 differ" : ""});
  }
  if (tolerance.isExact() && !areLaidOutAlike(x.geometry, y.geometry)) {
    difference.include({.fault = fmt::format("strides {} against {}", toString(x.geometry.strides),
                                             toString(y.geometry.strides))});
  }
  return difference;
}

}  // namespace pt2opt
