#include "check/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ir/tensor/relayout.h"
#include "run/numbers.h"

namespace pt2opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Whether `tolerance` lets one layout stand for the other. The stride of a dimension of size 1
/// addresses nothing. It matters only if it changes looksChannelsLast(), and only to an exact test.
bool allowsLayouts(const Tolerance& tolerance, const Geometry& a, const Geometry& b) {
  if (a.numel() == 0) return true;
  if (tolerance.isExact())
    return addressAlike(a, b) && a.looksChannelsLast() == b.looksChannelsLast();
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

/// What a cosine and a signal-to-noise ratio are made of.
///
/// The square of a double may not fit a double, and Arm computes `long double` in software. So the
/// numbers are summed in units of a power of two near the largest of them.
class Products {
 public:
  explicit Products(double largest)
      : scale_(std::ldexp(1.0, -std::ilogb(std::max(largest, DBL_MIN)))) {}

  void add(double a, double b) {
    a *= scale_;
    b *= scale_;
    aa_ += a * a;
    bb_ += b * b;
    ab_ += a * b;
    errors_ += (a - b) * (a - b);
  }

  double cosine() const {
    if (errors_ == 0) return 1;
    const double lengths = std::sqrt(aa_ * bb_);
    return lengths == 0 ? 0 : std::clamp(ab_ / lengths, -1.0, 1.0);
  }

  /// Two vectors of one length with the cosine c differ by 2 (1 - c) of their squared length.
  double cosineAtScale() const {
    return errors_ == 0 ? 1 : std::min(cosine(), 1 - (errors_ / (2 * aa_)));
  }

  long double signal() const { return static_cast<long double>(aa_) / scale_ / scale_; }
  long double noise() const { return static_cast<long double>(errors_) / scale_ / scale_; }

 private:
  double scale_;
  double aa_ = 0;
  double bb_ = 0;
  double ab_ = 0;
  double errors_ = 0;
};

bool countsInProducts(const Side& first, const Side& second, size_t i) {
  return std::isfinite(first.numbers[i]) && std::isfinite(second.numbers[i]) &&
         !areBothMasked(first, second, i);
}

Products productsOf(const Side& first, const Side& second) {
  double largest = 0;
  for (size_t i = 0; i < first.numbers.size(); ++i) {
    if (countsInProducts(first, second, i))
      largest = std::max({largest, std::abs(first.numbers[i]), std::abs(second.numbers[i])});
  }
  Products products(largest);
  for (size_t i = 0; i < first.numbers.size(); ++i) {
    if (countsInProducts(first, second, i)) products.add(first.numbers[i], second.numbers[i]);
  }
  return products;
}

/// How many pairs of elements are of each kind.
struct Tally {
  size_t all = 0;
  size_t unequal = 0;
  size_t outOfBounds = 0;
  size_t wronglyNonFinite = 0;
  size_t finite = 0;
};

void noteFaults(Difference& difference, const Tally& tally, DType dtype,
                const Tolerance& tolerance) {
  if (tally.outOfBounds > 0 && (tolerance.boundsElements() || !tolerance.isLossy())) {
    difference.miss(Demand::Elements,
                    fmt::format("{} of {} numbers differ", tally.outOfBounds, tally.all));
  }
  if (!tolerance.isLossy() || tally.unequal == 0 || !isInexact(dtype)) return;
  if (tally.wronglyNonFinite > 0) {
    difference.miss(Demand::Other, fmt::format("{} of {} numbers differ in being NaN or infinite",
                                               tally.wronglyNonFinite, tally.all));
  } else if (tally.finite == 0) {
    difference.miss(Demand::Other, "there is no finite number to compare");
  } else if (difference.cosineAtScale < tolerance.leastCosine) {
    difference.miss(Demand::Cosine, fmt::format("the {} {:g}",
                                                difference.cosine < tolerance.leastCosine
                                                    ? "cosine is below"
                                                    : "scale is further off than fits a cosine of",
                                                *tolerance.leastCosine));
  }
}

Difference compareNumbers(const Side& first, const Side& second, const Tolerance& tolerance) {
  Difference difference;
  const Products products = productsOf(first, second);
  Tally tally{first.numbers.size()};
  for (size_t i = 0; i < tally.all; ++i) {
    const double a = first.numbers[i];
    const double b = second.numbers[i];
    const bool areFinite = std::isfinite(a) && std::isfinite(b);
    const bool areNan = std::isnan(a) && std::isnan(b);
    difference.hasNanOnBothSides |= areNan;
    if (areFinite) ++tally.finite;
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
    difference.cosineAtScale = products.cosineAtScale();
  }
  difference.totals = {static_cast<int64_t>(tally.finite), products.signal(), products.noise()};
  if (!isInexact(first.dtype)) {
    difference.totals.integers = static_cast<int64_t>(tally.all);
    difference.totals.unequalIntegers = static_cast<int64_t>(tally.unequal);
  }
  noteFaults(difference, tally, first.dtype, tolerance);
  return difference;
}

/// As in PyTorch, NaN counts as the largest.
ptrdiff_t argmaxOf(std::span<const double> row) {
  const auto isLess = [](double a, double b) { return !std::isnan(a) && (a < b || std::isnan(b)); };
  return std::ranges::max_element(row, isLess) - row.begin();
}

/// The logarithm of the denominator of a softmax; not finite if the row has no softmax.
double logSumExp(std::span<const double> row) {
  const double largest = row[argmaxOf(row)];
  double sum = 0;
  for (const double number : row) sum += std::exp(number - largest);
  return largest + std::log(sum);
}

/// The Kullback-Leibler divergence of the softmax of `b` from that of `a`; nothing if `a` has none.
std::optional<double> klOf(std::span<const double> a, std::span<const double> b) {
  const double ofA = logSumExp(a);
  if (!std::isfinite(ofA)) return std::nullopt;
  const double ofB = logSumExp(b);
  double kl = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double share = std::exp(a[i] - ofA);
    if (share > 0) kl += share * ((a[i] - ofA) - (b[i] - ofB));
  }
  return std::isnan(kl) ? kInfinity : std::max(kl, 0.0);
}

Totals::Row noiseOf(const Side& first, const Side& second) {
  Totals::Row row;
  for (size_t i = 0; i < first.numbers.size(); ++i) {
    const double error = first.numbers[i] - second.numbers[i];
    if (!std::isfinite(error) || areBothMasked(first, second, i)) continue;
    row.signal += first.numbers[i] * first.numbers[i];
    row.noise += error * error;
  }
  return row;
}

void addRows(Totals& totals, const Tensor& tensor, const Side& first, const Side& second,
             const Tolerance& tolerance) {
  const NumberKind kind = numberKind(tensor.dtype);
  if (tensor.geometry.sizes.empty()) return;
  const size_t length = tensor.geometry.sizes.back() * (kind == NumberKind::Complex ? 2 : 1);
  for (size_t start = 0; start < first.numbers.size(); start += length) {
    const std::span a = first.numbers.subspan(start, length);
    const std::span b = second.numbers.subspan(start, length);
    if (tolerance.boundsNoise() && isInexact(tensor.dtype))
      totals.byRow.push_back(noiseOf({a, first.dtype}, {b, second.dtype}));
    if (kind == NumberKind::Complex) continue;
    const bool areSame = a.data() == b.data();
    ++totals.rows;
    if (areSame || argmaxOf(a) == argmaxOf(b)) ++totals.agreeingRows;
    if (kind != NumberKind::Real || length < 2) continue;
    if (const std::optional<double> kl = areSame ? 0 : klOf(a, b)) {
      ++totals.logitRows;
      totals.kl += *kl;
    }
  }
}

Difference compareElements(Backend& backend, const Tensor& x, const Tensor& y,
                           const Tolerance& tolerance) {
  const Reals a(backend, x);
  std::optional<Reals> b;
  if (!haveSameElements(x, y)) b.emplace(backend, y);
  const Side first{a.all(), x.dtype};
  const Side second{b ? b->all() : a.all(), y.dtype};
  Difference difference = compareNumbers(first, second, tolerance);
  addRows(difference.totals, x, first, second, tolerance);
  if (!b) {
    difference.cosine = difference.cosineAtScale = 1;
  } else if (!isInexact(x.dtype) && x.dtype == y.dtype && difference.mostAbsolute == 0) {
    // Past 2^53, integers that differ by a little are the same double.
    const bool isAllowed = tolerance.absolute + (tolerance.relative * 0x1p53) >= 1;
    difference.include({.mostAbsolute = 1, .fault = isAllowed ? "" : "integers past 2^53 differ"});
  }
  return difference;
}

std::optional<double> leastOf(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

unsigned bitOf(Demand demand) { return 1U << static_cast<unsigned>(demand); }

}  // namespace

bool allowsDTypes(const Tolerance& tolerance, DType a, DType b) {
  return a == b || (tolerance.ignoresDType && numberKind(a) == numberKind(b));
}

void Totals::add(const Totals& other) {
  for (const auto count : {&Totals::numbers, &Totals::rows, &Totals::agreeingRows,
                           &Totals::logitRows, &Totals::integers, &Totals::unequalIntegers})
    this->*count += other.*count;
  signal += other.signal;
  noise += other.noise;
  kl += other.kl;
  byRow.insert(byRow.end(), other.byRow.begin(), other.byRow.end());
}

void Difference::include(const Difference& other) {
  mostAbsolute = std::max(mostAbsolute, other.mostAbsolute);
  mostRelative = std::max(mostRelative, other.mostRelative);
  if (misses(Demand::Other) || other.misses(Demand::Other)) missed |= bitOf(Demand::Other);
  missed |= other.missed;
  if (fault.empty()) fault = other.fault;
  for (const auto figure : {&Difference::cosine, &Difference::cosineAtScale,
                            &Difference::snrDecibels, &Difference::top1, &Difference::agreement})
    this->*figure = leastOf(this->*figure, other.*figure);
  kl = std::max(kl, other.kl);
  totals.add(other.totals);
  failsAsLogits |= other.failsAsLogits;
  hasNanOnBothSides |= other.hasNanOnBothSides;
}

void Difference::miss(Demand demand, std::string text) {
  include({.fault = std::move(text), .missed = bitOf(demand)});
}

bool Difference::misses(Demand demand) const {
  return (missed & bitOf(demand)) != 0 ||
         (demand == Demand::Other && missed == 0 && !fault.empty());
}

Totals::Row squaresOf(Backend& backend, const Tensor& expected, const Tensor& actual) {
  const Reals a(backend, expected);
  const Reals b(backend, actual);
  Totals::Row sums = noiseOf({a.all(), expected.dtype}, {b.all(), actual.dtype});
  const auto isSound = [](double x, double y) { return std::isfinite(y) || !std::isfinite(x); };
  if (!std::ranges::equal(a.all(), b.all(), isSound)) sums.noise = kInfinity;
  return sums;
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
  if (!allowsDTypes(tolerance, x.dtype, y.dtype)) {
    difference.fault.clear();
    difference.miss(Demand::Other, unlike.fault);
  }
  if (!allowsLayouts(tolerance, x.geometry, y.geometry)) {
    difference.include({.fault = fmt::format("strides {} against {}", toString(x.geometry.strides),
                                             toString(y.geometry.strides))});
  }
  return difference;
}

}  // namespace pt2opt
