#include "calibrate/calibration.h"

#include <fmt/format.h>

#include "run/numbers.h"

namespace pt2opt {

Calibration::Calibration(Rewriter& rewriter, const std::vector<std::string>& paths)
    : rewriter_(rewriter) {
  if (paths.empty()) {
    batches_ =
        defaultBatches(rewriter.program(), rewriter.backend(), false,
                       [&](const std::string& message) { rewriter_.report().warn(message); });
    return;
  }
  // The files were saved for the original program, whose inputs an earlier pass may have narrowed.
  Backend* floatCaster = rewriter.report().log().changedDTypes ? &rewriter.backend() : nullptr;
  batches_ = batchesFrom(rewriter.program(), batchFilesIn(paths), floatCaster);
  for (const Batch& batch : batches_) rewriter.listener().willRead(batch.label);
}

void Calibration::run(const Observers& observers, OnUnknown onUnknown, bool isExact) {
  const auto tellAll = [&](auto event) {
    return [&observers, event](const auto&... seen) {
      for (Observer* observer : observers) (observer->*event)(seen...);
    };
  };
  Instance instance(rewriter_.program(), rewriter_.backend(),
                    {.onResult = tellAll(&Observer::onResult),
                     .onUnknown = std::move(onUnknown),
                     .onInput = tellAll(&Observer::onInput),
                     .onOperands = tellAll(&Observer::onCall),
                     .mayRoundDifferently = !isExact});
  if (!isExact)
    instance.readInPlace(
        [&](const Value& input) { return !rewriter_.analysis().facts(input).isWritten; });

  std::vector<Batch> accepted;
  for (const Batch& batch : batches_) {
    rewriter_.listener().progress(rewriter_.report().pass(), accepted.size(), batches_.size());
    try {
      const std::vector<Datum> inputs = batch.load();
      rewriter_.backend().seed(accepted.size());
      const Instance::Outcome outcome = within(batch.label, [&] { return instance.call(inputs); });
      for (Observer* observer : observers) observer->onOutcome(batch, outcome);
      accepted.push_back(batch);
    } catch (const Error& error) {
      if (!batch.isGenerated || error.kind() != ErrorKind::Input) throw;
      rewriter_.report().warn(std::string("skipped ") + error.what());
    }
  }
  rewriter_.listener().progress(rewriter_.report().pass(), batches_.size(), batches_.size());
  batches_ = std::move(accepted);
}

void Calibration::requireNumbers() const {
  const std::vector<Value*> inputs = rewriter_.program().inputsOfKind(InputKind::User);
  bool hasElements = false;
  for (const Batch& batch : batches_) {
    for (size_t i = 0; const Datum& datum : batch.load()) {
      const std::string& name = inputs[i++]->name();
      const Tensor* tensor = datum.tensor();
      if (tensor == nullptr || !tensor->hasValues() || tensor->geometry.numel() == 0) continue;
      hasElements = true;
      if (Statistics::of(rewriter_.backend(), *tensor).nanCount == tensor->geometry.numel())
        throw inputError(fmt::format("{}: the input '{}' is all NaN, so it cannot calibrate",
                                     batch.label, name));
    }
  }
  if (!hasElements)
    throw inputError("the tensors of inputs= are all empty, so they cannot calibrate");
}

Judging Calibration::holdOut(const Bar& bar) {
  constexpr size_t kEvery = 4;
  if (batches_.size() < kEvery) {
    rewriter_.report().warn(
        "the search has fewer than 4 batches, so it judges on those that calibrate, and the loss "
        "on "
        "others may be higher; give it more with inputs=");
    return {bar, batches_, false};
  }
  std::vector<Batch> judging;
  for (size_t number = 0; Batch& batch : std::exchange(batches_, {}))
    (++number % kEvery == 0 ? judging : batches_).push_back(std::move(batch));
  return {bar, std::move(judging), true};
}

void Calibration::runExactly(const Observers& observers, OnUnknown onUnknown) {
  run(observers, std::move(onUnknown), true);
}

void Calibration::run(const Observers& observers) {
  bool hasWarned = false;
  const auto warnOnce = [&](const Node& call, const std::string& cause) {
    if (!std::exchange(hasWarned, true))
      rewriter_.report().warn("cannot see what follows from '" + call.name() + "', since " + cause);
  };
  run(observers, warnOnce, false);
  if (batches_.empty()) throw lackOfBatches();
}

Error Calibration::lackOfBatches() {
  return inputError("the program fails on generated inputs", "give it real ones with inputs=PATH");
}

}  // namespace pt2opt
