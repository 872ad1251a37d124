#include "run/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/relayout.h"
#include "run/numbers.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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

/// Whether `tolerance` lets one layout stand for the other. The stride of a dimension of size 1
/// addresses nothing. It matters only if it changes looksChannelsLast(), and only to an exact test.
bool allowsLayouts(const Tolerance& tolerance, const Geometry& a, const Geometry& b) {
  if (a.numel() == 0) return true;
  if (tolerance.isExact())
    return addressAlike(a, b) && looksChannelsLast(a) == looksChannelsLast(b);
  return !tolerance.keepsDenseLayouts || !a.isDense() || addressAlike(a, b);
}

/// The numbers of one side.
struct Side {
  /// Whether the number at `index` is about `finfo.min`. It need not be exactly that: bfloat16 ends
  /// a little short of float32, and an attention score may have been added to the mask.
  bool isLowest(size_t index) const {
    const double lowest = dtype == DType::Float16   ? -kLargestFloat16
                          : dtype == DType::Float64 ? std::numeric_limits<double>::lowest()
                                                    : std::numeric_limits<float>::lowest();
    return numbers[index] <= 0.99 * lowest;
  }

  std::span<const double> numbers;
  DType dtype = DType::Float64;
};

/// Models mask with `finfo.min` or with -1e9, which would drown every other element of a cosine.
bool areBothMasked(const Side& first, const Side& second, size_t index) {
  const double a = first.numbers[index];
  return (first.isLowest(index) && second.isLowest(index)) ||
         (a <= -1e8 && std::abs(a - second.numbers[index]) <= 0.01 * -a);
}

/// Whether a finite `b` may pass for a NaN or an infinity `a`, as when a wider dtype avoids an
/// overflow. In the place of an infinity it has to be large and of the same sign. Otherwise a mask
/// may have been lost, which the cosine would not show.
bool mendsNonFinite(double a, double b) {
  constexpr double kLarge = 1e4;
  return std::isfinite(b) && (std::isnan(a) || (std::abs(b) >= kLarge && (a < 0) == (b < 0)));
}

/// What a cosine and a signal-to-noise ratio are made of. Squares of doubles need the wider type.
struct Products {
  void add(long double a, long double b) {
    aa += a * a;
    bb += b * b;
    ab += a * b;
    errors += (a - b) * (a - b);
  }

  double cosine() const {
    if (errors == 0) return 1;
    return ab == 0 ? 0 : std::clamp(static_cast<double>(ab / std::sqrt(aa * bb)), -1.0, 1.0);
  }

  double snrDecibels() const {
    return errors == 0 ? kInfinity : static_cast<double>(10 * std::log10(aa / errors));
  }

  long double aa = 0;
  long double bb = 0;
  long double ab = 0;
  long double errors = 0;
};

/// How many pairs of elements are of each kind.
struct Tally {
  size_t all = 0;
  size_t unequal = 0;
  size_t outOfBounds = 0;
  size_t wronglyNonFinite = 0;
  size_t finite = 0;
};

std::string faultOf(const Tally& tally, double cosine, DType dtype, const Tolerance& tolerance) {
  const auto differ = [&](size_t count) {
    return fmt::format("{} of {} numbers differ", count, tally.all);
  };
  if (tally.outOfBounds > 0 && (tolerance.boundsElements() || !tolerance.leastCosine))
    return differ(tally.outOfBounds);
  if (!tolerance.leastCosine || tally.unequal == 0) return "";
  if (!isInexact(dtype)) {
    const auto equal = static_cast<double>(tally.all - tally.unequal);
    return equal < *tolerance.leastCosine * static_cast<double>(tally.all) ? differ(tally.unequal)
                                                                           : "";
  }
  if (tally.wronglyNonFinite > 0)
    return fmt::format("{} of {} numbers differ in being NaN or infinite", tally.wronglyNonFinite,
                       tally.all);
  if (tally.finite == 0) return "there is no finite number to compare";
  return cosine < *tolerance.leastCosine
             ? fmt::format("the cosine is below {:g}", *tolerance.leastCosine)
             : "";
}

Difference compareNumbers(const Side& first, const Side& second, const Tolerance& tolerance) {
  Difference difference;
  Products products;
  Tally tally{first.numbers.size()};
  for (size_t i = 0; i < tally.all; ++i) {
    const double a = first.numbers[i];
    const double b = second.numbers[i];
    const bool areFinite = std::isfinite(a) && std::isfinite(b);
    const bool areNan = std::isnan(a) && std::isnan(b);
    difference.hasNanOnBothSides |= areNan;
    if (areFinite) ++tally.finite;
    if (areFinite && !areBothMasked(first, second, i)) products.add(a, b);
    if (a == b || areNan) {
      if (tolerance.isExact() && a == 0 && std::signbit(a) != std::signbit(b)) ++tally.outOfBounds;
      continue;
    }
    const double error = areFinite ? std::abs(a - b) : kInfinity;
    difference.mostAbsolute = std::max(difference.mostAbsolute, error);
    if (areFinite && a != 0)
      difference.mostRelative = std::max(difference.mostRelative, error / std::abs(a));
    ++tally.unequal;
    if (!areFinite && !mendsNonFinite(a, b)) ++tally.wronglyNonFinite;
    if (!areFinite || error > tolerance.absolute + (tolerance.relative * std::abs(a)))
      ++tally.outOfBounds;
  }
  if (tally.finite > 0) {
    difference.cosine = products.cosine();
    difference.snrDecibels = products.snrDecibels();
  }
  difference.fault = faultOf(tally, products.cosine(), first.dtype, tolerance);
  return difference;
}

/// The length of the rows over which an argmax makes sense; 0 if there are none.
size_t rowLengthOf(const Tensor& tensor) {
  const Dims& sizes = tensor.geometry.sizes;
  return sizes.empty() || numberKind(tensor.dtype) == NumberKind::Complex ? 0 : sizes.back();
}

/// As in PyTorch, NaN counts as the largest.
ptrdiff_t argmaxOf(std::span<const double> row) {
  const auto isLess = [](double a, double b) { return !std::isnan(a) && (a < b || std::isnan(b)); };
  return std::ranges::max_element(row, isLess) - row.begin();
}

Difference compareElements(Backend& backend, const Tensor& x, const Tensor& y,
                           const Tolerance& tolerance) {
  const size_t length = rowLengthOf(x);
  const int64_t rows = length == 0 ? 0 : x.geometry.numel() / static_cast<int64_t>(length);
  if (haveSameElements(x, y)) {
    return {.cosine = 1,
            .snrDecibels = kInfinity,
            .rows = rows,
            .agreeingRows = rows,
            .hasNanOnBothSides = isInexact(x.dtype) && Statistics::of(backend, x).nanCount > 0};
  }
  const Reals a(backend, x);
  const Reals b(backend, y);
  Difference difference = compareNumbers({a.all(), x.dtype}, {b.all(), y.dtype}, tolerance);
  difference.rows = rows;
  for (int64_t row = 0; row < rows; ++row) {
    if (argmaxOf(a.all().subspan(row * length, length)) ==
        argmaxOf(b.all().subspan(row * length, length)))
      ++difference.agreeingRows;
  }
  if (!isInexact(x.dtype) && x.dtype == y.dtype && difference.mostAbsolute == 0) {
    // Past 2^53, integers that differ by a little are the same double.
    const bool isAllowed = tolerance.absolute + (tolerance.relative * 0x1p53) >= 1;
    difference.include({.mostAbsolute = 1, .fault = isAllowed ? "" : "integers past 2^53 differ"});
  }
  return difference;
}

std::optional<double> leastOf(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

}  // namespace

bool allowsDTypes(const Tolerance& tolerance, DType a, DType b) {
  return a == b || (tolerance.ignoresDType && numberKind(a) == numberKind(b));
}

void Difference::include(const Difference& other) {
  mostAbsolute = std::max(mostAbsolute, other.mostAbsolute);
  mostRelative = std::max(mostRelative, other.mostRelative);
  if (fault.empty()) fault = other.fault;
  cosine = leastOf(cosine, other.cosine);
  snrDecibels = leastOf(snrDecibels, other.snrDecibels);
  rows += other.rows;
  agreeingRows += other.agreeingRows;
  hasNanOnBothSides |= other.hasNanOnBothSides;
}

std::optional<double> Difference::top1() const {
  if (rows == 0) return std::nullopt;
  return static_cast<double>(agreeingRows) / static_cast<double>(rows);
}

Difference compare(Backend& backend, const Datum& a, const Datum& b, const Tolerance& tolerance) {
  if (a.list() != nullptr || b.list() != nullptr)
    throw inputError("a result is a list, which PyTorch never writes and pt2opt cannot compare");
  Difference unlike{.fault = fmt::format("{} against {}", toString(a), toString(b))};
  if (a.tensor() == nullptr || b.tensor() == nullptr) {
    const auto* first = a.literal() != nullptr ? std::get_if<double>(a.literal()) : nullptr;
    const auto* second = b.literal() != nullptr ? std::get_if<double>(b.literal()) : nullptr;
    if (first != nullptr && second != nullptr)
      return compareNumbers({{first, 1}}, {{second, 1}}, tolerance);
    return toString(a) == toString(b) ? Difference() : unlike;
  }
  const Tensor& x = *a.tensor();
  const Tensor& y = *b.tensor();
  if (numberKind(x.dtype) != numberKind(y.dtype) || x.geometry.sizes != y.geometry.sizes)
    return unlike;
  if (!x.hasValues() || !y.hasValues()) throw inputError("a result has no values");
  Difference difference =
      compareElements(backend, backend.resolved(x), backend.resolved(y), tolerance);
  if (!allowsDTypes(tolerance, x.dtype, y.dtype)) difference.fault = unlike.fault;
  if (!allowsLayouts(tolerance, x.geometry, y.geometry)) {
    difference.include({.fault = fmt::format("strides {} against {}", toString(x.geometry.strides),
                                             toString(y.geometry.strides))});
  }
  return difference;
}

}  // namespace pt2opt
