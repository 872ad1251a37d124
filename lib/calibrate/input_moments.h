#pragma once

#include <optional>
#include <vector>

#include "calibrate/observer.h"
#include "eval/backend.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// What an error in each column of a weight does to the results of its layer, and how far the
/// columns after it can make up for that.
struct Sensitivity {
  /// Neighbouring columns. An error is made up for only within its band.
  struct Band {
    int64_t first = 0;
    int64_t size = 0;
    /// Row i says how much of an error in column i to take from each later column.
    std::vector<float> feedback = {};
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
  void add(const Tensor& activations, Backend& backend);
  void add(const InputMoments& other, Backend& backend);

  /// Returns nothing if there were no inputs, only zeros, or a NaN or an infinity among them.
  std::optional<Sensitivity> sensitivity(Backend& backend) const;

 private:
  void addToBand(size_t band, const Datum& sums, Backend& backend);

  std::vector<Datum> bands_;
  std::vector<float> samples_;
  int64_t rows_ = 0;
};

/// Gathers the moments of the inputs of some linear layers.
class MomentObserver final : public Observer {
 public:
  explicit MomentObserver(Backend& backend) : backend_(backend) {}

  /// `input` is what the layer's own input is a view of. Layers with the same one, such as the
  /// projections to queries, keys and values, share their moments.
  void watch(const Value& input, const Layer& layer);
  /// Null for an input that is not watched.
  const InputMoments* of(const Value& input) const;

  void onCall(const Node& call, Interpreter::Lookup operands, const CallOptions& options) override;

 private:
  Backend& backend_;
  std::map<const Value*, InputMoments> moments_;
  /// For the first layer that reads each input, its operand and where the moments of that go.
  IdMap<Node, std::pair<const Value*, InputMoments*>> readers_;
};

}  // namespace pt2opt
