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
  const std::vector<GivenBatch> files = batchFilesIn(paths);
  batches_ = batchesFrom(rewriter.program(), files, floatCaster);
  for (const GivenBatch& file : files) rewriter.listener().willRead(file.label);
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

std::string cannotSeePast(const Node& call, const std::string& cause) {
  return "cannot see what follows from '" + call.name() + "', since " + cause;
}

size_t countSequences(const std::vector<Batch>& batches) {
  return std::ranges::count(batches, false, &Batch::continuesSequence);
}

std::vector<Batch> Calibration::takeSequences(FunctionRef<bool(size_t)> isTaken) {
  std::vector<Batch> taken;
  for (size_t number = 0; Batch& batch : std::exchange(batches_, {})) {
    if (!batch.continuesSequence) ++number;
    (isTaken(number) ? taken : batches_).push_back(std::move(batch));
  }
  return taken;
}

Judging Calibration::holdOut(const Bar& bar) {
  if (countSequences(batches_) < kLeastToHoldOut) {
    rewriter_.report().warn(
        "the search has fewer than 4 batches, so it judges on those that calibrate, and the loss "
        "on others may be higher; give it more with inputs=");
    return {bar, batches_, false};
  }
  return {bar, takeSequences([](size_t number) { return number % kLeastToHoldOut == 0; }), true};
}

std::vector<Batch> Calibration::holdOutSome() {
  constexpr size_t kEvery = 8;
  const size_t count = countSequences(batches_);
  if (count < kLeastToHoldOut) return {};
  return takeSequences([&](size_t number) { return number % std::min(count, kEvery) == 0; });
}

void Calibration::runExactly(const Observers& observers, OnUnknown onUnknown) {
  run(observers, std::move(onUnknown), true);
}

void Calibration::run(const Observers& observers) {
  bool hasWarned = false;
  const auto warnOnce = [&](const Node& call, const std::string& cause) {
    if (!std::exchange(hasWarned, true)) rewriter_.report().warn(cannotSeePast(call, cause));
  };
  run(observers, warnOnce, false);
  if (batches_.empty()) throw lackOfBatches();
}

Error Calibration::lackOfBatches() {
  return inputError("the program fails on generated inputs", "give it real ones with inputs=PATH");
}

}  // namespace pt2opt
