#include "precision/calibration.h"

namespace pt2opt {

Calibration::Calibration(Rewriter& rewriter, std::string pass,
                         const std::vector<std::string>& paths)
    : rewriter_(rewriter), pass_(std::move(pass)) {
  if (paths.empty()) {
    batches_ = defaultBatches(rewriter.program(), rewriter.backend(), false,
                              [&](const std::string& message) { warn(message); });
    return;
  }
  // The files were saved for the original program, whose inputs an earlier pass may have narrowed.
  Backend* floatCaster = rewriter.log().changedDTypes ? &rewriter.backend() : nullptr;
  batches_ = batchesFrom(rewriter.program(), paths, floatCaster);
  for (const Batch& batch : batches_) rewriter.listener().willRead(batch.label);
}

void Calibration::run(Instance& instance, Observer observe) {
  std::vector<Batch> accepted;
  for (const Batch& batch : batches_) {
    rewriter_.listener().progress(pass_, accepted.size(), batches_.size());
    try {
      const std::vector<Datum> inputs = batch.load();
      rewriter_.backend().seed(accepted.size());
      observe(batch, within(batch.label, [&] { return instance.call(inputs); }));
      accepted.push_back(batch);
    } catch (const Error& error) {
      if (!batch.isGenerated || error.kind() != ErrorKind::Input) throw;
      warn(std::string("skipped ") + error.what());
    }
  }
  rewriter_.listener().progress(pass_, batches_.size(), batches_.size());
  batches_ = std::move(accepted);
}

void Calibration::run(Interpreter::Hooks hooks) {
  bool hasWarned = false;
  hooks.onUnknown = [&](const Node& call, const std::string& cause) {
    if (!std::exchange(hasWarned, true))
      warn("cannot see what follows from '" + call.name() + "', since " + cause);
  };
  hooks.mayRoundDifferently = true;
  Instance instance(rewriter_.program(), rewriter_.backend(), std::move(hooks));
  instance.readInPlace(
      [&](const Value& input) { return !rewriter_.analysis().facts(input).isWritten; });
  run(instance, [](const Batch&, const Instance::Outcome&) {});
  if (batches_.empty()) throw lackOfBatches();
}

Error Calibration::lackOfBatches() {
  return inputError("the program fails on generated inputs", "give it real ones with inputs=PATH");
}

}  // namespace pt2opt
