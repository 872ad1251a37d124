#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "calibrate/histogram.h"
#include "calibrate/input_moments.h"
#include "precision/integer/rounding.h"
#include "precision/integer/weight_uses.h"

namespace pt2opt::precision {

/// What the user has asked of `quantize`.
struct Scheme {
  bool usesIntMm() const { return target.integers.kernel == IntegerFormat::Kernel::IntMm; }

  const Target& target;
  int bits = 8;
  int64_t group = 0;
  bool isStatic = false;
  /// Static activations are in int16 wherever they can be, without a search.
  bool prefersInt16 = false;
  bool convertsInterface = false;
  /// Why the user wants a call, or a stored tensor, left as it is.
  std::function<Reason(const Node&)> whyCallIsKept = nullptr;
  std::function<Reason(const Value&)> whyTensorIsKept = nullptr;
};

/// How a layer is computed. These are its options in a search.
enum class Arithmetic : uint8_t {
  /// In int8, with its input and its result at fixed scales.
  Static,
  /// From an integer weight, but it takes and gives floats.
  Dynamic,
  Float,
};

/// One matrix, which several layers may share, as integers.
struct RoundedWeight {
  /// Keeps what roundToGrid() has given, and writes the summary. Throws an input error if it gave
  /// nothing, for a weight that holds NaN or infinity.
  void adopt(std::optional<RoundedMatrix> matrix, bool isCalibrated, const WeightUse& use,
             Spill& spill);

  /// Indexes of layers.
  std::vector<size_t> layers;
  /// What its layers do to their inputs before they round them. Several weights may share it.
  std::shared_ptr<const InputTransform> transform = std::make_shared<InputTransform>();
  /// For `_int_mm` with calibration: rows of real input, from before that transform.
  std::shared_ptr<const std::vector<float>> samples = nullptr;
  Grid grid = {};
  RoundedMatrix rounded = {};
  std::string summary = {};
};

/// A layer that may be computed from integers.
struct IntegerLayer {
  /// The cheapest that it can do, among those that are as safe as `wanted`.
  Arithmetic nearest(Arithmetic wanted) const;
  bool mayBeQuantized() const { return !whyNotStatic || mayBeDynamic; }

  WeightUse use;
  size_t weight = 0;
  Obstacle whyNotStatic = {};
  bool mayBeDynamic = false;
  /// For `_int_mm`: whether its input is rounded to uint8, and the first layer that reads the
  /// same elements, which may be itself.
  bool hasUnsignedInput = false;
  size_t firstReader = 0;
  /// The bias, if it is a constant that may be stored anew. For static arithmetic, also with the
  /// mean error of the weight taken out.
  std::optional<Tensor> bias = std::nullopt;
  std::optional<Tensor> correctedBias = std::nullopt;
  /// Of the weight, and of the weight together with `bias`.
  Sources weightSources = {};
  Sources sources = {};
  /// With a smaller scale for its input, its bias would overflow int32.
  double leastInputScale = 0;
  double largestWeightScale = 0;
};

/// Tells that the inputs were of no use for these weights, if there are any.
void warnOfUncalibrated(const std::vector<std::string>& fqns, Reporter& report);

/// The layers that `quantize` takes, and their weights.
struct IntegerLayers {
  /// All other layers get a remark.
  IntegerLayers(Rewriter& rewriter, const Scheme& scheme);

  const WeightUse& firstUseOf(size_t weight) const {
    return layers[weights[weight].layers.front()].use;
  }
  /// The weights of linear layers, in sets that need one transform since they meet the same input.
  std::vector<std::vector<size_t>> setsOfOneTransform() const;

  /// To 8 bits. `moments` may be null. `histograms` are needed for the layers that may be static.
  /// Throws an input error for a weight that holds NaN or infinity.
  void round(Rewriter& rewriter, const Scheme& scheme, const MomentObserver* moments,
             const HistogramObserver& histograms);

  /// In the order in which their last calls run.
  std::vector<IntegerLayer> layers;
  std::vector<RoundedWeight> weights;
};

}  // namespace pt2opt::precision
