#pragma once

#include <string>
#include <vector>

#include "pass/rewriter.h"
#include "run/inputs.h"
#include "run/instance.h"

namespace pt2opt {

/// The batches that a pass runs the program on, to learn what its values are like.
class Calibration {
 public:
  using Observer = FunctionRef<void(const Batch&, const Instance::Outcome&)>;

  /// `paths` are files or folders of batches. Without any, the program's sample inputs are used, or
  /// else seeded random ones.
  Calibration(Rewriter& rewriter, std::string pass, const std::vector<std::string>& paths);

  /// Calls `instance` on each batch in turn, with a progress bar. A batch that was made up is
  /// dropped with a warning if the program rejects it.
  void run(Instance& instance, Observer observe);
  /// The same for a pass that watches through `hooks` alone. No weight is copied unless the program
  /// writes to it, and calls that cannot be run are passed over. Throws if no batch is left.
  void run(Interpreter::Hooks hooks);

  /// The batches, less any that a run has dropped.
  const std::vector<Batch>& batches() const { return batches_; }
  /// What to throw if a pass cannot do without a batch, and none is left.
  static Error lackOfBatches();

 private:
  void warn(const std::string& message) { rewriter_.listener().warn(pass_ + ": " + message); }

  Rewriter& rewriter_;
  std::string pass_;
  std::vector<Batch> batches_;
};

}  // namespace pt2opt
