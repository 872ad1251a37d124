#pragma once

#include <string>
#include <vector>

#include "calibrate/observer.h"
#include "pass/rewriter.h"
#include "run/inputs.h"
#include "run/instance.h"

namespace pt2opt {

/// What a search has to meet, and on which batches.
struct Judging {
  Bar bar;
  std::vector<Batch> batches;
  /// Whether none of them calibrates.
  bool areHeldOut = false;
};

/// The warning for a call that calibration cannot run.
std::string cannotSeePast(const Node& call, const std::string& cause);

/// How many batches a user would say there are: the steps of one sequence count as one, and are
/// held out together.
size_t countSequences(const std::vector<Batch>& batches);

/// The batches that a pass runs the program on, to learn what its values are like.
class Calibration {
 public:
  using Observers = std::vector<Observer*>;
  using OnUnknown = std::function<void(const Node&, const std::string& cause)>;

  /// `paths` are files or folders of batches. Without any, the program's sample inputs are used, or
  /// else seeded random ones.
  Calibration(Rewriter& rewriter, const std::vector<std::string>& paths);

  /// For a copy of the program, or for a part of the batches.
  static Calibration on(std::vector<Batch> batches, Rewriter& rewriter) {
    return {std::move(batches), rewriter};
  }

  /// Throws an input error if a batch does not fit the program or has an input that is all NaN, or
  /// if all of them are empty.
  void requireNumbers() const;
  /// Gives every fourth batch away, for a search to judge on. With fewer than four, it gives them
  /// all, keeps them too, and warns of that.
  Judging holdOut(const Bar& bar);
  /// Gives every eighth away, to tell the loss on, or else the last of at least four.
  std::vector<Batch> holdOutSome();

  /// Runs the program once on each batch, with a progress bar. A batch that was made up is dropped
  /// with a warning if the program rejects it. Throws if none is left.
  ///
  /// To be quick and small, it may round differently from PyTorch, copies no weight that the
  /// program does not write to, and passes over the calls that cannot be run.
  void run(const Observers& observers);
  /// The same with PyTorch's very numbers. It does not throw for lack of batches. A call that
  /// cannot be run is an error, unless there is an `onUnknown`.
  void runExactly(const Observers& observers, OnUnknown onUnknown = nullptr);

  /// The batches, less any that a run has dropped.
  const std::vector<Batch>& batches() const { return batches_; }
  /// What to throw if a pass cannot do without a batch, and none is left.
  static Error lackOfBatches();

 private:
  static constexpr size_t kLeastToHoldOut = 4;

  Calibration(std::vector<Batch> batches, Rewriter& rewriter)
      : rewriter_(rewriter), batches_(std::move(batches)) {}

  void run(const Observers& observers, OnUnknown onUnknown, bool isExact);
  /// They are numbered from 1.
  std::vector<Batch> takeSequences(FunctionRef<bool(size_t)> isTaken);

  Rewriter& rewriter_;
  std::vector<Batch> batches_;
};

}  // namespace pt2opt
