#pragma once

#include <functional>
#include <vector>

#include "calibrate/calibration.h"
#include "calibrate/score.h"
#include "ir/copy.h"

namespace pt2opt {

/// Copies of results, out of memory if they are large. A result itself may be a view of state,
/// which the next batch changes.
std::vector<Datum> setAside(std::vector<Datum> results, Rewriter& rewriter);

/// Tells what an edit would lose, by making it on a copy of the program and running that. So what a
/// search measures is the very graph that the pass will write. The program must not change while
/// this object lives.
class Experiments final : private Observer {
 public:
  using Edit = std::function<void(Rewriter&, const CopyMap&)>;

  /// Runs the program as it is, and keeps its results. `probes` is about how often the caller means
  /// to ask for a sensitivity.
  Experiments(Rewriter& rewriter, const Judging& judging, size_t probes);

  /// On all batches.
  Score scoreOf(const Edit& edit);
  /// The same loss, but quicker and rougher. It takes only as many batches as a large program
  /// leaves time for, and runs only what follows the first call that the edit changes. That saves
  /// most if the edits come in the order of the graph.
  double sensitivityOf(const Edit& edit);
  /// How many sensitivities there is time for. It goes by FLOPs and not by the clock, so that a
  /// build can be repeated.
  size_t mostProbes() const { return mostProbes_; }

 private:
  void onOutcome(const Batch& batch, const Instance::Outcome& outcome) override;
  Instance instanceOf(const Program& program) const;
  Program edited(const Edit& edit) const;
  std::vector<Datum> inputsOf(size_t batch, const Program& program) const;
  /// Where to take up the run of `copy`, whose first `position` calls are those of the program.
  Interpreter::Checkpoint checkpointFor(size_t batch, const Program& copy, size_t position);

  Rewriter& rewriter_;
  Backend& backend_ = rewriter_.backend();
  std::vector<Batch> batches_;
  Bar bar_;
  Instance original_;
  /// The results of the program as it is, for each batch.
  std::vector<std::vector<Datum>> expected_;
  /// One for each batch that a sensitivity is measured on.
  std::vector<Interpreter::Checkpoint> checkpoints_;
  size_t mostProbes_ = 0;
  bool canResume_ = false;
};

}  // namespace pt2opt
