#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "eval/backend.h"

/// How far two values are apart, and whether that is too far.
namespace pt2opt {

/// How close a value `b` has to be to the expected value `a`. With nothing set, it needs the same
/// bits and strides.
struct Tolerance {
  bool isExact() const { return !boundsElements() && !isLossy(); }
  bool boundsElements() const { return relative != 0 || absolute != 0; }
  bool boundsNoise() const { return leastCosine || leastSnr; }
  /// A lossy tolerance allows no new NaN or infinity, and demands that most integers are equal.
  bool isLossy() const { return boundsNoise() || mostKl || leastTop1; }

  /// Each element is within `absolute + relative * |a|`.
  double relative = 0;
  double absolute = 0;
  /// Floats need this cosine, and no more error than it allows at the right scale.
  std::optional<double> leastCosine = std::nullopt;
  /// Two floats, or two integers, may be of different widths.
  bool ignoresDType = false;
  /// A result may be a copy in one program, and a view in the other.
  bool ignoresAliases = false;
  /// Even where the elements may differ, a tensor without gaps or repeats keeps its layout.
  bool keepsDenseLayouts = false;
  /// These three are judged over several calls together; see check/accuracy.h.
  std::optional<double> leastSnr = std::nullopt;
  std::optional<double> mostKl = std::nullopt;
  std::optional<double> leastTop1 = std::nullopt;
};

/// The relative and the absolute tolerance for results that may round differently.
constexpr double roundingTolerance(bool computesInNarrowFloats) {
  return computesInNarrowFloats ? 2e-2 : 1e-4;
}

/// Whether `tolerance` lets a tensor of one dtype stand for one of the other.
bool allowsDTypes(const Tolerance& tolerance, DType a, DType b);

/// Sums over any number of pairs of values. Those of floats leave out the places where either is
/// not finite, or where both hold a mask. A row runs along the last dimension.
struct Totals {
  /// The sum of the squares of the expected numbers, and of their errors.
  struct Row {
    double signal = 0;
    double noise = 0;
  };

  void add(const Totals& other);

  int64_t numbers = 0;
  long double signal = 0;
  long double noise = 0;
  /// Kept only where the tolerance bounds the noise.
  std::vector<Row> byRow = {};
  /// Two rows agree if their argmax is the same.
  int64_t rows = 0;
  int64_t agreeingRows = 0;
  /// The rows that have a softmax, and the sum of their KL divergences.
  int64_t logitRows = 0;
  double kl = 0;
  int64_t integers = 0;
  int64_t unequalIntegers = 0;
};

/// What a tolerance asks for. No tolerance lifts `Other`: equal sizes, no new NaN, and so on.
enum class Demand : uint8_t { Other, Elements, Cosine, Snr, Rows, Kl, Top1, Agreement };

/// How far the values of any number of pairs are apart. Each figure is the worst of them.
struct Difference {
  void include(const Difference& other);
  /// Records that the values fail `demand`, as `text` describes.
  void miss(Demand demand, std::string text);
  bool misses(Demand demand) const;

  double mostAbsolute = 0;
  double mostRelative = 0;
  /// How the two first fail the tolerance; empty if they pass.
  std::string fault;
  /// A bit for each Demand that they fail. A `fault` without any is of Demand::Other.
  unsigned missed = 0;
  /// Both are set if there were numbers to compare. The second is the cosine that their error would
  /// mean at the right scale, if that is lower.
  std::optional<double> cosine = std::nullopt;
  std::optional<double> cosineAtScale = std::nullopt;
  Totals totals = {};
  /// compare() leaves these to judge(), which works them out from totals.
  std::optional<double> snrDecibels = std::nullopt;
  std::optional<double> kl = std::nullopt;
  std::optional<double> top1 = std::nullopt;
  std::optional<double> agreement = std::nullopt;
  /// A result has no softmax, and too much noise to pass where only logits are judged.
  bool failsAsLogits = false;
  /// Any NaN equals any other, so there the comparison proves nothing.
  bool hasNanOnBothSides = false;
};

/// For two tensors of floats with the same sizes. A new NaN or infinity is infinite noise.
Totals::Row squaresOf(Backend& backend, const Tensor& expected, const Tensor& actual);

Difference compare(Backend& backend, const Datum& a, const Datum& b, const Tolerance& tolerance);

}  // namespace pt2opt
