#pragma once

#include <deque>
#include <random>
#include <vector>

#include "calibrate/observer.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// Keeps a few hundred of the rows that linear layers multiply their weights by. Each row of each
/// batch has the same chance, and the choice is the same in every run.
class RowSampler final : public Observer {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a build has to be repeatable.
  explicit RowSampler(Backend& backend, uint64_t mostRows = 512)
      : backend_(backend), mostRows_(mostRows) {}

  /// `input` is what the layer's own input is a view of. Layers with the same one share a sample.
  void watch(const Layer& layer, const Value& input);
  /// The rows, one after the other. They are handed over, so a second call for a sample gets none.
  std::vector<float> take(const Value& input);

  void onCall(const Node& call, Interpreter::Lookup operands, const CallOptions& options) override;

 private:
  struct Sample {
    Layer layer;
    std::vector<float> rows = {};
    uint64_t seen = 0;
  };

  Backend& backend_;
  uint64_t mostRows_;
  std::deque<Sample> samples_;
  IdMap<Node, Sample*> ofCall_;
  IdMap<Value, Sample*> ofInput_;
  std::mt19937_64 random_;
};

}  // namespace pt2opt
