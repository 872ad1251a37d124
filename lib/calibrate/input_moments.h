#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "calibrate/observer.h"
#include "eval/backend.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// The median of the magnitudes that are not 0; 0 if there is none, or if one is not finite. A mean
/// would be swamped by the few huge activations that language models have.
double typicalOf(std::vector<float> magnitudes);

/// Scales the longest rows down to a few times the median length. The first token of a text may be
/// a thousand times as long as the others, and the weights would be fitted to it at their cost.
Datum withoutHugeRows(const Datum& rows, Backend& backend);
/// What to divide each row by, so that none is more than `mostRatio` times the median length.
Datum excessOfRows(const Datum& rows, double mostRatio, Backend& backend);

/// What an error in each column of a weight does to the results of its layer, and how far the
/// columns after it can make up for that.
struct Sensitivity {
  /// Neighbouring columns. An error is made up for only within its band.
  struct Band {
    int64_t first = 0;
    int64_t size = 0;
    /// Row i says how much of an error in column i to take from each later column.
    std::vector<float> feedback = {};
    /// The inverse of its damped moments, which solves a ridge regression on its columns.
    Datum inverse = {};
    /// The degrees of freedom of that regression: up to `size`, and less the more it is damped.
    double freedom = 0;
  };

  std::vector<Band> bands;
  /// What a squared error in each column costs once the later ones have made up for it.
  std::vector<float> costs;
  /// A few rows of real inputs, on which to measure the error.
  std::vector<float> samples;
};

/// The sums of x[i] * x[j] over all input rows x that a layer has seen. Only pairs within a band of
/// columns are kept, so that memory grows with the width of a layer and not with its square.
class InputMoments {
 public:
  /// Narrow bands are far quicker, and with 8 bits they gain nearly as much.
  static constexpr int64_t kNarrowBand = 128;
  static constexpr int64_t kWideBand = 768;

  explicit InputMoments(int64_t widestBand) : widestBand_(widestBand) {}

  void add(const Tensor& activations, Backend& backend);
  /// For a matrix of float32 whose huge rows are scaled down already.
  void addRows(const Datum& x, Backend& backend);
  void add(const InputMoments& other, Backend& backend);

  /// Returns nothing if there were no inputs, only zeros, or a NaN or an infinity among them.
  /// `damping` is the share that is added to the diagonal, against overfitting.
  std::optional<Sensitivity> sensitivity(Backend& backend, double damping = 0.1) const;

 private:
  void addToBand(size_t band, const Datum& sums, Backend& backend);

  int64_t widestBand_;
  std::vector<Datum> bands_;
  std::vector<float> samples_;
  int64_t rows_ = 0;
};

/// Gathers the moments and the means of what some layers multiply their weights by.
class MomentObserver final : public Observer {
 public:
  MomentObserver(Backend& backend, int64_t widestBand)
      : backend_(backend), widestBand_(widestBand) {}

  /// `input` is what the layer's own input is a view of. Linear layers with the same one, such as
  /// the projections to queries, keys and values, share their moments.
  void watch(const Layer& layer, const Value& input);
  /// Of all the layers together, which share a weight. Nothing for a convolution that is transposed
  /// or has groups, or as InputMoments::sensitivity() says.
  std::optional<Sensitivity> sensitivityOf(const std::vector<Layer>& layers) const;
  /// For each input feature, or each channel and tap. Empty if nothing is known.
  std::vector<float> meansOf(const Layer& layer) const;

  void onCall(const Node& call, Interpreter::Lookup operands, const CallOptions& options) override;

 private:
  struct Watched {
    /// The call whose operand is looked at.
    Layer layer;
    InputMoments moments;
    std::vector<float> means = {};
    double elements = 0;
  };

  Backend& backend_;
  int64_t widestBand_;
  std::deque<Watched> watched_;
  IdMap<Node, Watched*> ofCall_;
  IdMap<Value, Watched*> ofInput_;
};

}  // namespace pt2opt
