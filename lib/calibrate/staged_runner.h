#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "calibrate/stages.h"
#include "pass/rewriter.h"
#include "run/inputs.h"
#include "run/instance.h"

namespace pt2opt {

/// Runs a program on many batches one stage at a time. In between, the caller can look at the
/// inputs of the next layers, and decide how they are to be computed. Only the stored tensors of
/// one stage are in memory at a time.
class StagedRunner {
 public:
  /// What a layer gives without its bias: a linear one for a matrix of inputs, and an embedding for
  /// its indexes. Nothing leaves the layer to its own kernel.
  using Product = FunctionRef<std::optional<Datum>(const Layer&, const Datum& input)>;

  /// The values of one batch that later stages need.
  struct Frame {
    const Batch* batch;
    std::unordered_map<const Value*, Datum> values = {};
  };

  struct Run {
    /// The stage that comes next.
    size_t stage = 0;
    /// It has let go of the last batches if their activations took too much memory.
    std::vector<Frame> frames = {};
  };

  /// A Product is asked for each of `layers`. `groups` are as for Stages.
  StagedRunner(Rewriter& rewriter, const std::vector<Layer>& layers,
               const std::vector<std::vector<Layer>>& groups);
  StagedRunner(const StagedRunner&) = delete;
  StagedRunner& operator=(const StagedRunner&) = delete;

  const Stages& stages() const { return stages_; }
  /// The batches have to outlive the run.
  static Run start(std::span<const Batch> batches);
  /// A run that goes on from the same place, and whose writes do not reach the original.
  Run copyOf(Run run) const;

  /// Runs the next stage, which must not be the last.
  void advance(Run& run, Product product);
  /// Runs all that are left, and hands over the results of each batch in turn.
  void finish(Run run, Product product, FunctionRef<void(const std::vector<Datum>&)> take);

  /// A value in all batches, as one matrix whose rows are its last dimension. Nothing unless it is
  /// computed by now and is still needed.
  std::optional<Datum> rowsOf(std::span<const Frame> frames, const Value& value);

 private:
  void runStage(Run& run, Product product, FunctionRef<void(Frame&)> afterwards);
  size_t endOfChunk(const Run& run, size_t first) const;
  int64_t inputElementsOf(const Frame& frame, size_t stage) const;
  void runSteps(const Stages::Stage& stage, Frame& frame);
  std::optional<Datum> substituteFor(const Node& call, Interpreter::Lookup operands);
  Datum datumOf(const Value& value, const Frame& frame);

  Rewriter& rewriter_;
  const Program& program_ = rewriter_.program();
  Backend& backend_ = rewriter_.backend();
  Stages stages_;
  IdMap<Node, std::optional<Layer>> layers_;
  Instance instance_;
  bool hasWarned_ = false;
  /// These two are set while a stage runs.
  const Product* product_ = nullptr;
  Frame* frame_ = nullptr;
};

}  // namespace pt2opt
